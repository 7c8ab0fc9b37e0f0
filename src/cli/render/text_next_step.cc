// The last line of a report: the command that is most likely to help next.
#include "analysis/warnings/unseen_memory.h"
#include "cli/render/page.h"

namespace dowse::cli {
namespace {

using analysis::Metric;

// Returns whether it had one to add.
bool AddStepAfterPeak(Page& page, const analysis::Profile& profile,
                      std::span<const capture::ProcessId> processes) {
  const capture::Model& model = profile.model();
  const analysis::Scope& scope = profile.scope;
  const auto add = [&](std::string_view command, std::string_view options) {
    page.AddNextStep(command, options);
    return true;
  };
  const double peak = profile.measurement.total.value();
  const capture::proto::Process& largest = model.processes[processes[0]].facts;
  if (model.start.finds_leaks() && !model.start.has_import()) return add("leaks", "--stacks");
  if (scope.Knows(Metric::kLockBlame)) return add("report", "--metric lock-blame");
  if (scope.Knows(Metric::kCpu))
    return add("report", model.has_wall_time() ? "--metric wall" : "--metric cpu");
  if (profile.WarnsOf(analysis::Warning::Subject::kOtherMemory) &&
      analysis::UnseenMemoryIn(scope)[processes[0]].own_mappings > peak)
    return add("report", "--metric mapped");
  if (processes.size() > 1 && scope.selection().pids.empty() && largest.pid() != 0)
    return add("report", fmt::format("--pid {}", largest.pid()));
  if (page.layout.is_brief && largest.ending() == capture::proto::ENDING_DETACHED &&
      static_cast<double>(largest.held_bytes()) > std::max(10 * peak, 32e6)) {
    page.text +=
        fmt::format("\n{} dowse snapshot {}\n", page.terminal.Bold("Next:"), largest.pid());
    return true;
  }
  const double live = analysis::Measure(scope, Metric::kLive).total.value();
  return live >= peak / 10 && !model.start.import().has_no_timeline() && add("leaks", "");
}

}  // namespace

void AddNextStepFor(Page& page, const analysis::Profile& profile,
                    std::span<const capture::ProcessId> processes) {
  const Metric metric = profile.measurement.metric;
  const bool is_first = page.layout.grouping == analysis::Grouping::kSite && !page.layout.tree;
  if (is_first && metric == Metric::kPeak && AddStepAfterPeak(page, profile, processes)) return;
  const std::string option =
      analysis::InfoOf(metric).is_option && metric != analysis::DefaultMetric(profile.model())
          ? fmt::format("--metric {}", analysis::NameOf(metric))
          : "";
  if (!is_first || profile.measurement.total.value() < 0.5) return page.AddNextStep("view", option);
  const bool has_threads = metric == Metric::kWall && profile.model().threads.size() > 3 &&
                           profile.scope.selection().threads.empty();
  page.AddNextStep("report",
                   option + (option.empty() ? "" : " ") + (has_threads ? "--by thread" : "--tree"));
}

}  // namespace dowse::cli
