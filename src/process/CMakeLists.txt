dowse_library(process SOURCES facts.cc loaded_image.cc mappings.cc pidfd.cc threads.cc USES dowse_base)
