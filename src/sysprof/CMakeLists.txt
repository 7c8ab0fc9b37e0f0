dowse_library(sysprof
  SOURCES event_reader.cc frame.cc
  USES dowse_capture dowse_wire)
