dowse_library(attach USES dowse_process dowse_ptrace dowse_unwind dowse_wire)
