dowse_library(cli
  SOURCES arguments.cc attach.cc check.cc ctl.cc daemon.cc diff.cc doctor.cc export.cc import.cc leaks.cc
    messages.cc options.cc reading_options.cc recording_steps.cc report.cc run.cc sql.cc symbolize.cc
    examples.cc pull.cc top.cc top_screen.cc view.cc web_bundle.cc
    launch/agent_environment.cc launch/agent_link.cc launch/capture_file.cc launch/held_child.cc
    launch/own_process.cc launch/signal_witness.cc launch/supervisor.cc
    render/charts.cc render/json_events.cc render/json_memory.cc render/json_report.cc render/page.cc
    render/terminal.cc render/text_events.cc render/text_functions.cc render/text_memory.cc
    render/text_report.cc
  USES dowse_daemon dowse_formats dowse_sql dowse_viewer CLI11::CLI11 ${ncurses_LINK_LIBRARIES})

add_executable(dowse main.cc)
target_link_libraries(dowse PRIVATE dowse_cli)
set_target_properties(dowse PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
add_dependencies(dowse dowse-preload dowse_api)
