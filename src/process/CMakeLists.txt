dowse_library(process SOURCES mappings.cc pidfd.cc threads.cc USES dowse_base)
