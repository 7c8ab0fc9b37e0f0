dowse_header_library(arch)
