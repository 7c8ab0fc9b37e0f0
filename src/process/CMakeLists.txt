dowse_library(process USES dowse_base dowse_wire)
