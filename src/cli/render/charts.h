// Small pictures made of block characters.
#pragma once

#include <cstddef>
#include <span>
#include <string>

#include "analysis/selection/scope.h"

namespace dowse::cli {

// The heap over the scope's time. Empty if it never held anything.
std::string Sparkline(const analysis::Scope& scope, size_t width);

std::string Sparkline(std::span<const double> columns);

std::string Bar(double share, size_t width);

}  // namespace dowse::cli
