dowse_library(inspect USES dowse_attach)
