dowse_library(formats
  SCHEMA formats/pprof/profile.proto
  SOURCES folded/folded.cc pprof/pprof.cc
  USES dowse_analysis)
