#pragma once

#include <cstdint>
#include <string>

namespace dowse::analysis {

struct Warning {
  // Whether totals may be wrong, or only less clear.
  enum class Kind : uint8_t { kFigures, kDetail };

  Kind kind;
  std::string text;
};

}  // namespace dowse::analysis
