dowse_library(unwind SOURCES call_frames.cc expression.cc unwinder.cc USES dowse_elf)
