dowse_library(inspect USES dowse_process dowse_ptrace dowse_unwind)
