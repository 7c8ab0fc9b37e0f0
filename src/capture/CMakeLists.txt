dowse_library(capture USES dowse_base PkgConfig::zstd ZLIB::ZLIB)
