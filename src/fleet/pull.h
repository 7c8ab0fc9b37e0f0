// Has ClickHouse sum a service over its hosts at a number of moments, and makes a capture of that.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "fleet/clickhouse.h"
#include "formats/import.h"

namespace dowse::fleet {

struct Wanted {
  std::string service;
  uint64_t since_ms = 0;  // Both from the epoch.
  uint64_t until_ms = 0;
  std::vector<std::string> hosts;   // Any of them.
  std::vector<std::string> labels;  // All of them.
};

Result<formats::Imported> Pull(const ClickHouse& server, const Wanted& wanted);

}  // namespace dowse::fleet
