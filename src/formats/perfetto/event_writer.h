// Writes marks as slices, and logs, counters and warnings.
#pragma once

#include <span>

#include "analysis/selection/scope.h"
#include "analysis/warnings/warning.h"
#include "formats/perfetto/packets.h"

namespace dowse::formats::perfetto {

void WriteWarnings(std::span<const analysis::Warning> warnings, uint64_t stamp,
                   const PacketSink& sink);
void WriteEvents(const analysis::Scope& scope, const PacketSink& sink);

}  // namespace dowse::formats::perfetto
