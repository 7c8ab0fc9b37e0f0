#include "analysis/measurement/surveys.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "analysis/measurement/process_totals.h"

namespace dowse::analysis {
namespace {

namespace proto = capture::proto;
using capture::ProcessId;
using ByProcess = std::map<ProcessId, ResidentHistory>;

// The kernel's mark covers all of a process's life, so it counts only where that is selected, or
// where it has risen since.
double HighestMark(const Scope& scope, const proto::Process& facts,
                   const ResidentHistory& history) {
  if (history.surveys.empty()) return 0;
  const bool is_whole_life = !scope.selection().from_ns && !facts.was_running() &&
                             scope.model().start.earlier_parts() == 0;
  const uint64_t mark = history.surveys.back()->highest();
  return is_whole_life || mark > history.surveys.front()->highest() ? static_cast<double>(mark) : 0;
}

// dowse's own memory only grows, so this errs towards too little.
double OwnBytesAt(const ResidentHistory& history, double resident) {
  double own = 0;
  for (const proto::Survey* survey : history.surveys) {
    own = static_cast<double>(survey->dowse());
    if (static_cast<double>(survey->highest()) >= resident) break;
  }
  return std::min(own, resident);
}

struct RssSum {
  double bytes = 0;
  double own_bytes = 0;
  uint64_t time_ns = 0;
};

RssSum HighestSumOfRss(const capture::Model& model, const ByProcess& histories) {
  std::vector<RssSum> changes;
  for (const auto& [process, history] : histories) {
    if (history.readings.empty()) continue;
    const double own = OwnBytesAt(history, 0);
    changes.push_back({0, own, history.readings[0]->time_ns()});
    double last = 0;
    for (const proto::Resident* row : history.readings) {
      const auto bytes = static_cast<double>(row->bytes());
      changes.push_back({bytes - std::exchange(last, bytes), 0, row->time_ns()});
    }
    changes.push_back(
        {-last, -own, std::max(EndOf(model, process), history.readings.back()->time_ns()) + 1});
  }
  std::ranges::stable_sort(changes, {}, &RssSum::time_ns);
  RssSum sum;
  RssSum highest;
  for (const RssSum& change : changes) {
    sum = {sum.bytes + change.bytes, sum.own_bytes + change.own_bytes, change.time_ns};
    const bool ends_moment = &change == &changes.back() || (&change)[1].time_ns != change.time_ns;
    if (ends_moment && sum.bytes > highest.bytes) highest = sum;
  }
  return highest;
}

JointFootprint FootprintOfMany(const Scope& scope, const ByProcess& histories) {
  using Method = JointFootprint::Method;
  const RssSum sum = HighestSumOfRss(scope.model(), histories);
  const proto::Footprint* most = nullptr;
  const proto::Footprint* nearest = nullptr;
  const proto::Footprint* lower = nullptr;
  for (const proto::Footprint& row : scope.model().footprints) {
    if (!scope.selection().pids.empty() || !scope.Has(capture::Tick{row.time_ns()})) continue;
    if (most == nullptr || row.proportional() > most->proportional()) most = &row;
    if (nearest == nullptr || row.resident() > nearest->resident())
      lower = std::exchange(nearest, &row);
  }
  if (most == nullptr || nearest->resident() == 0)
    return {std::max(sum.bytes - sum.own_bytes, 0.0), Method::kSumOfRss, sum.time_ns};
  const auto measured = static_cast<double>(most->proportional());
  // RSS that came later is taken to be shared as much as that which came last.
  const auto gain = [&](auto field) {
    const bool is_comparable = lower != nullptr && lower->processes() == nearest->processes();
    return static_cast<double>((nearest->*field)()) -
           (is_comparable ? static_cast<double>((lower->*field)()) : 0);
  };
  const double share = std::clamp(
      gain(&proto::Footprint::proportional) / gain(&proto::Footprint::resident), 0.0, 1.0);
  const double scaled = static_cast<double>(nearest->proportional()) +
                        share * (sum.bytes - static_cast<double>(nearest->resident()));
  return scaled > 1.05 * measured ? JointFootprint{scaled, Method::kScaledPss, sum.time_ns}
                                  : JointFootprint{measured, Method::kPss, most->time_ns()};
}

}  // namespace

double MappedIn(const proto::Survey& survey) {
  return std::accumulate(survey.mapping_bytes().begin(), survey.mapping_bytes().end(), 0.0);
}

double TotalOf(const proto::Survey& survey) {
  return MappedIn(survey) +
         static_cast<double>(survey.allocator() + survey.stacks() + survey.files() +
                             survey.shared() + survey.static_data() + survey.dowse() +
                             survey.rest());
}

ByProcess ResidentHistories(const Scope& scope) {
  const capture::Model& model = scope.model();
  const auto is_selected = [&](const auto& row) {
    return scope.Has(ProcessId{row.process()}) && scope.Has(capture::Tick{row.time_ns()});
  };
  ByProcess histories;
  for (const proto::Survey& survey : model.surveys) {
    if (!is_selected(survey)) continue;
    ResidentHistory& history = histories[ProcessId{survey.process()}];
    history.surveys.push_back(&survey);
    history.highest = std::max(history.highest, TotalOf(survey));
  }
  for (const proto::Resident& row : model.residents) {
    if (!is_selected(row)) continue;
    ResidentHistory& history = histories[ProcessId{row.process()}];
    history.readings.push_back(&row);
    history.highest = std::max(history.highest, static_cast<double>(row.bytes()));
  }
  for (auto& [process, history] : histories)
    history.highest =
        std::max(history.highest, HighestMark(scope, model.processes[process].facts, history));
  return histories;
}

std::optional<JointFootprint> HighestFootprint(const Scope& scope) {
  const ByProcess histories = ResidentHistories(scope);
  if (histories.empty()) return std::nullopt;
  JointFootprint alone;
  for (const auto& [process, history] : histories)
    alone.bytes = std::max(alone.bytes, history.highest - OwnBytesAt(history, history.highest));
  if (histories.size() == 1) return alone;
  const JointFootprint together = FootprintOfMany(scope, histories);
  return together.bytes > alone.bytes ? together : alone;
}

}  // namespace dowse::analysis
