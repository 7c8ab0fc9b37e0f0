dowse_library(analysis USES dowse_capture PkgConfig::re2)
