dowse_library(unwind USES dowse_elf)
