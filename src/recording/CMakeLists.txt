dowse_library(recording
  SCHEMAS recording/perfetto_config.proto
  SOURCES arguments.cc perfetto_config.cc recording.cc rule.cc
  USES dowse_attach dowse_collector)
