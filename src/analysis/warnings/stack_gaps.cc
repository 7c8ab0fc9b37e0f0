#include "analysis/warnings/stack_gaps.h"

#include <algorithm>
#include <map>
#include <vector>

#include "capture/stack_folder.h"
#include "capture/waits.h"

namespace dowse::analysis {

namespace proto = capture::proto;

namespace {

// The heaviest first.
std::vector<std::string> WrappersIn(const capture::Model& model, const Measurement& measurement,
                                    const Sites& sites) {
  std::map<size_t, std::pair<Call, double>> by_call;
  for (const capture::CellId id : model.cells.ids()) {
    const double value = measurement.cells[id].value;
    if (const auto call = value != 0 ? sites.WrapperIn(model.cells[id].stack) : std::nullopt)
      by_call.try_emplace(IndexOfCall(model, *call), *call, 0).first->second.second += value;
  }
  std::map<std::string, double> by_name;
  for (const auto& [index, part] : by_call)
    by_name[PlaceOf(model, part.first).function] += part.second;
  std::vector<std::string> names;
  for (const auto& [name, value] : by_name) {
    if (value >= measurement.total.value() / 100) names.push_back(name);
  }
  std::ranges::stable_sort(names, std::greater(),
                           [&](const std::string& name) { return by_name[name]; });
  return names;
}

}  // namespace

Gaps GapsIn(const capture::Model& model, const Measurement& measurement, const Sites& sites) {
  std::vector<bool> is_cut(model.stacks.size());
  for (const capture::StackId id : model.stacks.ids()) {
    const capture::Stack& stack = model.stacks[id];
    const capture::Frame& frame = model.frames[stack.frame];
    is_cut[IndexOf(id)] = stack.caller == capture::StackId{}
                              ? frame.is_cut() && !capture::IsWaitMark(frame.address) &&
                                    frame.address != proto::CUT_HOLDER_UNKNOWN &&
                                    frame.address != proto::CUT_BRIEF_WAITS
                              : is_cut[IndexOf(stack.caller)];
  }
  Gaps gaps{.wrappers = WrappersIn(model, measurement, sites)};
  Table<capture::ModuleId, double> unnamed(model.modules.size());
  for (const capture::CellId id : model.cells.ids()) {
    const capture::StackId stack = model.cells[id].stack;
    const double value = measurement.cells[id].value;
    const capture::Frame& leaf = model.frames[model.stacks[stack].frame];
    if (leaf.is_cut() && leaf.address == proto::CUT_NOT_SAMPLED) {
      gaps.unsampled += value;
    } else if (is_cut[IndexOf(stack)]) {
      gaps.cut += value;
    }
    if (value == 0) continue;
    const capture::StackId site_stack = sites.SiteOf(stack).stack;
    const capture::Frame& site = model.frames[model.stacks[site_stack].frame];
    if (site.location_count != 0 || site.is_cut() || IsStartUpPool(model, site_stack) ||
        model.modules[site.module].path() == capture::kGeneratedCode)
      continue;
    // What an interpreter allocates before its first frame is of no interest to its user.
    if (sites.has_python() && capture::IsInterpreter(model.modules[site.module].path())) continue;
    gaps.unnamed += value;
    if ((unnamed[site.module] += value) > unnamed[gaps.most_unnamed])
      gaps.most_unnamed = site.module;
  }
  return gaps;
}

}  // namespace dowse::analysis
