dowse_library(sysprof USES dowse_capture dowse_wire)
