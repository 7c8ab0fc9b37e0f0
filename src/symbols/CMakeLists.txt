dowse_library(symbols
  SOURCES binary_search.cc compile_unit.cc demangle.cc symbolizer.cc
  USES dowse_elf ${LIBIBERTY})
