dowse_library(daemon
  SOURCES clients.cc daemon.cc greeter.cc protocol.cc sockets.cc store.cc
  USES dowse_recording nlohmann_json::nlohmann_json)
