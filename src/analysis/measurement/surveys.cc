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
  uint64_t time_ns = 0;
  double bytes = 0;
};

const proto::Resident* ReadingAt(const ResidentHistory& history, uint64_t time_ns) {
  const auto after =
      std::ranges::upper_bound(history.readings, time_ns, {}, &proto::Resident::time_ns);
  return after != history.readings.begin() ? after[-1] : nullptr;
}

// What adds nothing to the others' memory: dowse's own, or all that a forked child began with.
double BytesNotItsOwn(const capture::Model& model, ProcessId process, const ByProcess& histories) {
  const proto::Process& facts = model.processes[process].facts;
  const ResidentHistory& history = histories.at(process);
  const auto parent = histories.find(ProcessId{facts.parent()});
  if (!facts.was_forked() || parent == histories.end()) return OwnBytesAt(history, 0);
  // The parent may have grown since its last reading.
  const proto::Resident* then = ReadingAt(parent->second, history.readings[0]->time_ns());
  return std::min(static_cast<double>(history.readings[0]->bytes()),
                  then != nullptr ? static_cast<double>(then->bytes()) : parent->second.highest);
}

std::vector<RssSum> SumsOfRss(const capture::Model& model, const ByProcess& histories) {
  std::vector<RssSum> changes;
  for (const auto& [process, history] : histories) {
    if (history.readings.empty()) continue;
    const double left_out = BytesNotItsOwn(model, process, histories);
    double last = 0;
    for (const proto::Resident* row : history.readings) {
      const double bytes = std::max(static_cast<double>(row->bytes()) - left_out, 0.0);
      changes.push_back({row->time_ns(), bytes - std::exchange(last, bytes)});
    }
    changes.push_back(
        {std::max(EndOf(model, process), history.readings.back()->time_ns()) + 1, -last});
  }
  std::ranges::stable_sort(changes, {}, &RssSum::time_ns);
  std::vector<RssSum> sums(1);
  for (const RssSum& change : changes) {
    if (sums.back().time_ns != change.time_ns) sums.push_back({change.time_ns, sums.back().bytes});
    sums.back().bytes += change.bytes;
  }
  return sums;
}

JointFootprint FootprintOfMany(const Scope& scope, const ByProcess& histories) {
  using Method = JointFootprint::Method;
  const std::vector<RssSum> sums = SumsOfRss(scope.model(), histories);
  const RssSum highest = std::ranges::max(sums, {}, &RssSum::bytes);
  struct Point {
    double rss = 0;
    double pss = 0;
  };
  JointFootprint measured{0, Method::kPss};
  Point nearest;
  Point lower;
  for (const proto::Footprint& row : scope.model().footprints) {
    if (!scope.selection().pids.empty() || !scope.Has(capture::Tick{row.time_ns()})) continue;
    const Point point{std::ranges::upper_bound(sums, row.time_ns(), {}, &RssSum::time_ns)[-1].bytes,
                      static_cast<double>(row.proportional())};
    if (point.pss > measured.bytes) measured = {point.pss, Method::kPss, row.time_ns()};
    if (point.rss <= nearest.rss) continue;
    if (point.rss > 1.1 * nearest.rss) lower = nearest;
    nearest = point;
  }
  if (nearest.rss == 0) return {highest.bytes, Method::kSumOfRss, highest.time_ns};
  // RSS that came later is taken to be shared as much as that which came last.
  const double share = std::clamp((nearest.pss - lower.pss) / (nearest.rss - lower.rss), 0.0, 1.0);
  const double scaled = nearest.pss + share * (highest.bytes - nearest.rss);
  return scaled > 1.05 * measured.bytes
             ? JointFootprint{scaled, Method::kScaledPss, highest.time_ns, scaled - measured.bytes}
             : measured;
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
