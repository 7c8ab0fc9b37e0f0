dowse_library(capture
  SCHEMAS capture/capture.proto
  SOURCES chunks.cc journal.cc journal_reader.cc model.cc reader.cc stack_tree.cc symbols_builder.cc
    tick_rows.cc
  USES dowse_base PkgConfig::zstd ZLIB::ZLIB)
