// One daemon's part in a fleet: it follows the recordings, serves them and pushes them.
#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>

#include "fleet/endpoints.h"
#include "fleet/pusher.h"

namespace dowse::fleet {

struct Settings {
  std::optional<Address> listen;
  std::optional<ClickHouse> push;
  Identity identity;
  uint64_t most_unsent_bytes = 0;
};

class Member {
 public:
  using Say = std::function<void(const std::string&)>;

  // Unsent dumps wait below `directory`, which also keeps the token if the settings have none.
  Status Join(const Settings& settings, const std::filesystem::path& directory, const Say& note,
              const Say& warn);

  // Null if the settings ask for nothing.
  Tracker* tracker() { return tracker_ ? &*tracker_ : nullptr; }

 private:
  std::optional<Pusher> pusher_;
  std::optional<Tracker> tracker_;
  std::optional<Endpoints> endpoints_;
};

}  // namespace dowse::fleet
