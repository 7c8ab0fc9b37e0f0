// All that a reader must know before trusting a figure. Every report and export shows these.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "analysis/measure.h"
#include "analysis/sites.h"

namespace dowse::analysis {

struct Warning {
  // Whether totals may be wrong, or only less clear.
  enum class Kind : uint8_t { kFigures, kDetail };

  Kind kind;
  std::string text;
};

// The parts of a measurement's total whose stack has no root, whose site has no name, and that have
// no stack at all.
struct Gaps {
  double cut = 0;
  double unnamed = 0;
  double unsampled = 0;
};

Gaps GapsIn(const capture::Model& model, const Measurement& measurement, const Sites& sites);

std::vector<Warning> WarningsFor(const Scope& scope, const Measurement& measurement,
                                 const Gaps& gaps);

// Completes "its heap cannot be seen: ...".
std::string ExplanationOf(capture::proto::Obstacle obstacle);

}  // namespace dowse::analysis
