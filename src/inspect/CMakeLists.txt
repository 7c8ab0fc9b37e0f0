dowse_library(inspect
  SOURCES block_index.cc freeze.cc glibc.cc layout.cc pointer_graph.cc pointer_scan.cc residency.cc
  USES dowse_attach)
