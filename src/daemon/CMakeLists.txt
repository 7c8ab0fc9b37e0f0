dowse_library(daemon USES dowse_fleet dowse_recording nlohmann_json::nlohmann_json)
