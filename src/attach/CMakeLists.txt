dowse_library(attach USES dowse_process dowse_unwind dowse_wire)
