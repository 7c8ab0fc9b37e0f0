dowse_library(unwind SOURCES blocked_thread.cc call_frames.cc expression.cc unwinder.cc USES dowse_elf)
