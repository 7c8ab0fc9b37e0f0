dowse_header_library(python USES dowse_wire)
