// Where each cell's amounts are charged. The report's rules decide that, and the page only sums.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>
#include <utility>
#include <vector>

#include "analysis/summaries/wall_times.h"
#include "viewer/call_nodes.h"

namespace dowse::viewer {

struct Charge {
  uint32_t site = 0;  // This many nodes up from the cell's own.
  uint32_t via = 0;   // A location, or zero.
  uint32_t time_site = 0;
  uint32_t time_via = 0;
  uint32_t wait_kind = 0;
  uint32_t is_idle = 0;

  static constexpr std::array kColumns{
      std::pair("site", &Charge::site),          std::pair("via", &Charge::via),
      std::pair("timeSite", &Charge::time_site), std::pair("timeVia", &Charge::time_via),
      std::pair("waitKind", &Charge::wait_kind), std::pair("isIdle", &Charge::is_idle)};

  bool operator==(const Charge&) const = default;
  template <typename Hash>
  friend Hash AbslHashValue(Hash hash, const Charge& charge) {
    return Hash::combine(std::move(hash), charge.via, charge.time_via);
  }
};

class Charges {
 public:
  explicit Charges(const analysis::Scope& scope);

  Charge Of(capture::CellId cell, CallNodes& nodes);
  capture::StackId OutermostSiteOf(capture::CellId cell) const;

  const analysis::Sites& heap_sites() const { return heap_sites_; }
  const std::vector<std::string_view>& kinds() const { return kinds_; }

 private:
  bool HasTime(capture::CellId cell) const;

  const capture::Model& model_;
  analysis::Sites heap_sites_;
  analysis::Sites time_sites_;
  analysis::Measurement wall_;
  analysis::WallTimes wall_times_{model_, wall_};
  std::vector<std::string_view> kinds_{"running"};
};

}  // namespace dowse::viewer
