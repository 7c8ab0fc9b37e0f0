dowse_library(unwind USES dowse_arch dowse_elf dowse_symbols)
