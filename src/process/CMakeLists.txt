dowse_library(process
  SOURCES facts.cc file_rights.cc loaded_image.cc mappings.cc oom_watch.cc page_map.cc pidfd.cc threads.cc
  USES dowse_base)
