dowse_library(symbols USES dowse_elf ${LIBIBERTY} ZLIB::ZLIB)
