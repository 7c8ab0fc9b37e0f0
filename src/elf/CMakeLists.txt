dowse_library(elf SOURCES binary.cc runtime.cc USES dowse_base PkgConfig::libdw)
