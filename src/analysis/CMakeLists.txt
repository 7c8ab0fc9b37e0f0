# Data flows from the last layer to the first.
dowse_library(analysis
  LAYERS verdicts summaries profile warnings measurement stacks selection
  USES dowse_capture PkgConfig::re2)
