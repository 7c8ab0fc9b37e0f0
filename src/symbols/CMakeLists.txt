dowse_library(symbols USES dowse_elf ${LIBIBERTY} PkgConfig::re2 ZLIB::ZLIB)
