dowse_library(collector
  LAYERS guardrails session sysprof processes patches rings locks interpreter stacks memory time events heap counting output common
  USES dowse_capture dowse_inspect dowse_patching dowse_process dowse_python dowse_snapshot dowse_symbols dowse_sysprof dowse_unwind dowse_wire)
