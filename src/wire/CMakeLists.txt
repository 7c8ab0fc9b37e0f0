dowse_header_library(wire USES dowse_arch)
