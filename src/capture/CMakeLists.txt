dowse_library(capture
  SCHEMA capture/capture.proto
  SOURCES chunks.cc journal_reader.cc model.cc reader.cc symbols_builder.cc
  USES dowse_base PkgConfig::zstd ZLIB::ZLIB)
