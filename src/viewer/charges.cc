#include "viewer/charges.h"

#include <algorithm>

namespace dowse::viewer {

Charges::Charges(const analysis::Scope& scope)
    : model_(scope.model()),
      heap_sites_(analysis::Sites::Of(model_, scope.selection(), /*is_for_time=*/false).value()),
      time_sites_(analysis::Sites::Of(model_, scope.selection(), /*is_for_time=*/true).value()),
      wall_(analysis::Measure(scope, analysis::Metric::kWall)) {}

bool Charges::HasTime(capture::CellId cell) const {
  const capture::Times& times = model_.cells[cell].time;
  const auto lock = model_.lock_times.lower_bound({cell, {}});
  return times.cpu.value != 0 || times.wall.value != 0 ||
         (lock != model_.lock_times.end() && lock->first.first == cell);
}

Charge Charges::Of(capture::CellId cell, CallNodes& nodes) {
  const capture::StackId stack = model_.cells[cell].stack;
  const auto site_and_via = [&](const analysis::Sites& sites) {
    const analysis::Call site = sites.SiteOf(stack);
    uint32_t steps = 0;
    for (analysis::Call call{stack}; call != site && call.stack != capture::StackId{}; ++steps)
      call = analysis::CallerOf(model_, call);
    return std::pair(steps, nodes.LocationOf(sites.ViaOf(stack).value_or(analysis::Call{})));
  };
  Charge charge;
  std::tie(charge.site, charge.via) = site_and_via(heap_sites_);
  if (!HasTime(cell)) return charge;
  std::tie(charge.time_site, charge.time_via) = site_and_via(time_sites_);
  if (!model_.has_wall_time() || model_.start.has_import()) return charge;
  const std::string_view kind = wall_times_.KindOf(cell);
  charge.wait_kind = std::ranges::find(kinds_, kind) - kinds_.begin();
  if (charge.wait_kind == kinds_.size()) kinds_.push_back(kind);
  charge.is_idle = wall_times_.IsIdle(cell) ? 1 : 0;
  return charge;
}

// A caller has a lower id.
capture::StackId Charges::OutermostSiteOf(capture::CellId cell) const {
  const capture::StackId stack = model_.cells[cell].stack;
  return std::min(heap_sites_.SiteOf(stack).stack, time_sites_.SiteOf(stack).stack);
}

}  // namespace dowse::viewer
