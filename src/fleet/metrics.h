// The daemon's figures, in Prometheus's text format.
#pragma once

#include <string>

#include "fleet/pusher.h"

namespace dowse::fleet {

// `pusher` may be null.
std::string MetricsOf(Tracker& tracker, const Identity& identity, Pusher* pusher);

}  // namespace dowse::fleet
