dowse_library(fleet USES dowse_formats dowse_process nlohmann_json::nlohmann_json PkgConfig::httplib)
