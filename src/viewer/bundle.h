// All that the page needs of one capture. The page filters and sums by itself, so that an exported
// file can do all that a served one does; tests hold its figures equal to the report's.
#pragma once

#include <cstddef>
#include <string>

#include "analysis/summaries/matching.h"
#include "viewer/columns.h"

namespace dowse::viewer {

// Past these, detail is given up, and the page says so. Totals and sites stay right.
struct Limits {
  size_t stacks;
  size_t nodes;
  size_t changes;
  size_t samples;
  size_t events;
};
inline constexpr Limits kLimitsInFile{150'000, 750'000, 300'000, 100'000, 50'000};
inline constexpr Limits kLimitsWhenServed{1'200'000, 5'000'000, 3'000'000, 1'000'000, 200'000};

struct Bundle {
  std::string gzip;
  std::string baseline;            // Another bundle's bytes, or empty.
  std::vector<std::string> files;  // The source files that it names, by number.
  std::vector<std::string> notes;  // On what was given up.
};

// `summary` is passed on as it is. The scope's selection must not name times, and needs
// Detail::kEveryTick.
Bundle MakeBundle(const analysis::Scope& scope, const analysis::Matching& matching,
                  const Json& summary, const Limits& limits);

}  // namespace dowse::viewer
