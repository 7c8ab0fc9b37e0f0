dowse_library(cli EXCEPT main.cc
  USES dowse_daemon dowse_formats dowse_snapshot dowse_sql dowse_viewer CLI11::CLI11 ${ncurses_LINK_LIBRARIES})

add_executable(dowse main.cc)
target_link_libraries(dowse PRIVATE dowse_cli)
set_target_properties(dowse PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
add_dependencies(dowse dowse-preload dowse_api)
