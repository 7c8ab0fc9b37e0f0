dowse_library(sql USES dowse_analysis SQLite::SQLite3)
