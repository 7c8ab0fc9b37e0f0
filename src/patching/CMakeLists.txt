dowse_library(patching USES dowse_symbols dowse_wire decoder)
