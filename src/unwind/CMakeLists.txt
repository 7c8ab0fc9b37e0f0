dowse_library(unwind USES dowse_elf dowse_symbols dowse_wire decoder)
