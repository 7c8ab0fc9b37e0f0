dowse_library(daemon
  SCHEMAS daemon/perfetto/ipc.proto
  SOURCES clients.cc daemon.cc greeter.cc protocol.cc shares.cc sockets.cc store.cc
    perfetto/connection.cc perfetto/producer.cc perfetto/session.cc perfetto/shared_buffer.cc
  USES dowse_fleet dowse_recording nlohmann_json::nlohmann_json)
