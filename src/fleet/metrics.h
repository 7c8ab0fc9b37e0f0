// The daemon's figures, in Prometheus's text format.
#pragma once

#include <optional>
#include <string>

#include "fleet/pusher.h"

namespace dowse::fleet {

// `pusher` may be null. A `pid` asks for that process alone, as a target from /targets does.
std::string MetricsOf(Tracker& tracker, const Identity& identity, Pusher* pusher,
                      std::optional<int32_t> pid);

}  // namespace dowse::fleet
