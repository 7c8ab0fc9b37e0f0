dowse_library(formats
  SCHEMAS formats/extras.proto formats/perfetto/trace.proto formats/pprof/profile.proto
  SOURCES capture_builder.cc even_samples.cc extras.cc heap_history.cc import.cc import_books.cc input.cc
    folded/export.cc folded/import.cc pprof/export.cc pprof/import.cc
    perfetto/event_writer.cc perfetto/export.cc perfetto/import.cc perfetto/import_heaps.cc
    perfetto/import_tables.cc perfetto/live_profile.cc perfetto/profile_writer.cc perfetto/stack_catalog.cc
    sysprof/export.cc sysprof/export_heap.cc sysprof/export_names.cc sysprof/import.cc
    sysprof/import_names.cc sysprof/import_survey.cc
  USES dowse_analysis dowse_symbols dowse_sysprof)
