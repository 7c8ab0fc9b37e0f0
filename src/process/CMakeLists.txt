dowse_library(process SOURCES mappings.cc pidfd.cc USES dowse_base)
