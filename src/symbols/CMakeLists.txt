dowse_library(symbols
  SOURCES binary_search.cc compile_unit.cc debug_search.cc debuginfod.cc demangle.cc
    download_queue.cc symbolizer.cc
  USES dowse_elf ${LIBIBERTY} ZLIB::ZLIB)
