#pragma once

#include <nlohmann/json.hpp>

#include "analysis/scope.h"

namespace dowse::cli {

// Adds `marks`, `counters`, `logs`, `metadata` and `files`.
void AddEventSummary(nlohmann::ordered_json& report, const analysis::Scope& scope);

nlohmann::ordered_json EventList(const analysis::Scope& scope);

}  // namespace dowse::cli
