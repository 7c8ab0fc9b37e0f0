dowse_library(process USES dowse_base)
