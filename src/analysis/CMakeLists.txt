dowse_library(analysis
  SOURCES breakdown.cc events.cc functions.cc measure.cc process_totals.cc scope.cc sites.cc warnings.cc
  USES dowse_capture PkgConfig::re2)
