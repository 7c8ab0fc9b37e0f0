dowse_library(analysis
  SOURCES activity.cc breakdown.cc budgets.cc call_tree.cc comparison.cc events.cc functions.cc growth.cc kills.cc
    measure.cc process_totals.cc resident.cc scan_coverage.cc scope.cc sites.cc suppressions.cc verdicts.cc warnings.cc
  USES dowse_capture PkgConfig::re2)
