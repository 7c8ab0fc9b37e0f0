dowse_library(fleet
  SOURCES amounts.cc clickhouse.cc dump_history.cc endpoints.cc member.cc metrics.cc pull.cc
    pusher.cc spool.cc spooled_dump.cc stack_catalog.cc stack_text.cc tally.cc token_file.cc tracker.cc
  USES dowse_formats dowse_process nlohmann_json::nlohmann_json PkgConfig::httplib)
