#include "analysis/summaries/call_tree.h"

#include <algorithm>
#include <map>
#include <span>

#include "analysis/stacks/function_numbers.h"

namespace dowse::analysis {
namespace {

using capture::StackId;

struct Path {
  std::vector<Call> calls;
  ValueWithError figure;
};

struct Branch {
  uint32_t depth = 0;
  std::vector<const Path*> paths;
  ValueWithError figure;
  bool is_only_child = false;
};

std::vector<Path> PathsOf(const Profile& profile, Direction direction) {
  const capture::Model& model = profile.model();
  // A snapshot's paths go on past their holders.
  const auto end_of = [&](StackId stack) {
    return model.start.has_snapshot() ? Call{stack, 0} : profile.sites.SiteOf(stack);
  };
  std::map<StackId, ValueWithError> by_site;
  for (const capture::CellId id : model.cells.ids()) {
    if (profile.measurement.cells[id].value != 0)
      by_site[end_of(model.cells[id].stack).stack] += profile.measurement.FigureOf(model, id);
  }
  std::vector<Path> paths;
  for (const auto& [stack, figure] : by_site) {
    Path& path = paths.emplace_back(Path{CallsFrom(model, end_of(stack)), figure});
    if (direction == Direction::kTopDown) std::ranges::reverse(path.calls);
  }
  return paths;
}

// The smallest first.
std::vector<Branch> BranchesAt(uint32_t depth, std::span<const Path* const> paths,
                               FunctionNumbers& functions, double least) {
  std::map<uint32_t, Branch> by_function;
  for (const Path* path : paths) {
    if (depth >= path->calls.size()) continue;
    const Call call = path->calls[depth];
    Branch& branch = by_function[functions.At(call.stack)[call.inline_depth]];
    branch.depth = depth;
    branch.paths.push_back(path);
    branch.figure += path->figure;
  }
  std::vector<Branch> branches;
  for (auto& [function, branch] : by_function) {
    if (branch.figure.value() >= least) branches.push_back(std::move(branch));
  }
  if (branches.size() == 1) branches[0].is_only_child = true;
  std::ranges::stable_sort(branches, {},
                           [](const Branch& branch) { return branch.figure.value(); });
  return branches;
}

}  // namespace

std::vector<TreeRow> CallTreeOf(const Profile& profile, Direction direction, double least_share) {
  const std::vector<Path> paths = PathsOf(profile, direction);
  const double least = std::max(least_share * profile.measurement.total.value(), 0.5);
  std::vector<const Path*> all;
  all.reserve(paths.size());
  for (const Path& path : paths) all.push_back(&path);
  FunctionNumbers functions(profile.model());
  std::vector<TreeRow> rows;
  for (std::vector<Branch> waiting = BranchesAt(0, all, functions, least); !waiting.empty();) {
    const Branch branch = std::move(waiting.back());
    waiting.pop_back();
    const Call call = std::ranges::max(branch.paths, {}, [](const Path* path) {
                        return path->figure.value();
                      })->calls[branch.depth];
    rows.push_back(
        {branch.depth, PlaceOf(profile.model(), call), branch.figure, branch.is_only_child});
    rows.back().place.function = functions[functions.At(call.stack)[call.inline_depth]].function;
    std::ranges::move(BranchesAt(branch.depth + 1, branch.paths, functions, least),
                      std::back_inserter(waiting));
  }
  return rows;
}

}  // namespace dowse::analysis
