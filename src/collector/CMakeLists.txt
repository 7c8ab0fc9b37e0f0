dowse_library(collector
  USES dowse_capture dowse_inspect dowse_process dowse_symbols dowse_sysprof dowse_unwind dowse_wire)
