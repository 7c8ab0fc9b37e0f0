dowse_library(ptrace USES dowse_process dowse_unwind dowse_wire)
