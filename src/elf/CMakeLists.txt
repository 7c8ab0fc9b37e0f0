dowse_library(elf USES dowse_base PkgConfig::libdw)
