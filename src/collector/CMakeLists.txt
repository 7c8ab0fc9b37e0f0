dowse_library(collector
  LAYERS guardrails session sysprof processes rings stacks memory time events heap counting output common
  USES dowse_capture dowse_inspect dowse_process dowse_symbols dowse_sysprof dowse_unwind dowse_wire)
