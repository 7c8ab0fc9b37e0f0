dowse_library(snapshot
  LAYERS holders types graph allocators modules image
  USES dowse_attach dowse_capture dowse_inspect dowse_symbols)
