dowse_library(sql SOURCES query.cc tables.cc USES dowse_analysis SQLite::SQLite3)
