#include "analysis/verdicts/trends.h"

#include <algorithm>
#include <map>

#include "analysis/measurement/process_totals.h"

namespace dowse::analysis {
namespace {

namespace proto = capture::proto;
using capture::ProcessId;

struct ProcessTrend {
  ProcessId process;
  Trend trend;
  uint64_t moment_ns = 0;  // At which what it holds is measured.
};

// With the blocks that replaced old ones.
capture::Estimate RecordedAt(const SiteHistory& history, uint64_t time_ns) {
  const capture::Estimate net = LevelAt(history.held, time_ns).live;
  const capture::Estimate replaced = LevelAt(history.replaced, time_ns).live;
  return {net.value + replaced.value, std::max(net.variance - replaced.variance, 0.0)};
}

class TrendFinder {
 public:
  TrendFinder(const Scope& scope, const Histories& histories)
      : scope_(scope), histories_(histories) {}

  std::map<uint32_t, std::vector<ProcessTrend>> BySite() const {
    std::map<ProcessId, std::vector<Trend>> by_process;
    for (const auto& [key, history] : histories_.by_site)
      by_process[key.second].push_back({&history, key.first});
    std::map<uint32_t, std::vector<ProcessTrend>> by_site;
    for (auto& [process, trends] : by_process) {
      if (!JudgeProcess(process, trends)) continue;
      for (const Trend& trend : trends) {
        const bool holds_more_later = RecordedAt(*trend.history, to_ns_).value >
                                      RecordedAt(*trend.history, trend.life.to_ns).value;
        by_site[trend.site].push_back(
            {process, trend,
             holds_more_later ? std::min(to_ns_, EndOf(model_, process)) : trend.life.to_ns});
      }
    }
    return by_site;
  }

  void Combine(std::vector<ProcessTrend> trends, Finding& finding) const {
    const auto outlived = std::stable_partition(
        trends.begin(), trends.end(),
        [this](const ProcessTrend& one) { return !WasOutlived(one.process); });
    AddUp({trends.begin(), outlived}, finding);
    // A fleet's memory does not add up across time. So of the processes that have gone, only the
    // fastest speaks, and only where the others show no growth.
    if (finding.growth) return;
    for (const ProcessTrend& one : std::span(outlived, trends.end())) {
      Finding past{.is_past = true};
      AddUp({&one, 1}, past);
      if (past.bytes_per_second > finding.bytes_per_second) finding = past;
    }
  }

 private:
  uint64_t WorkEnd(ProcessId process, std::span<const Level> series) const {
    const proto::Process& facts = model_.processes[process].facts;
    const uint64_t end_ns = EndOf(model_, process);
    const bool may_have_shut_down = facts.summary() != proto::SUMMARY_NONE
                                        ? facts.end_ns() != 0
                                        : facts.ending() == proto::ENDING_EXIT;
    return may_have_shut_down ? EndOfWork(series, {std::min(facts.start_ns(), end_ns), end_ns})
                              : end_ns;
  }

  // False if it did not live in the selected span.
  bool JudgeProcess(ProcessId process, std::span<Trend> trends) const {
    const uint64_t start_ns = model_.processes[process].facts.start_ns();
    const Series& whole = histories_.by_process[process];
    const uint64_t end_ns = WorkEnd(process, whole);
    const uint64_t idle_ns = StartOfIdleness(whole, {std::min(start_ns, end_ns), end_ns});
    const Span life{std::max(start_ns, scope_.selection().from_ns.value_or(0)),
                    std::min(end_ns, to_ns_)};
    if (life.to_ns < life.from_ns) return false;
    for (Trend& trend : trends) {
      const Series& series = trend.history->held;
      // A small site may have been freed before the process as a whole began to shrink.
      const Span own{life.from_ns, std::clamp(WorkEnd(process, series), life.from_ns, life.to_ns)};
      trend.growth = GrowthIn(series, own);
      if (!trend.growth)
        trend.growth = GrowthIn(series, {own.from_ns, std::min(own.to_ns, idle_ns)});
      trend.life = trend.growth ? own : life;
      if (trend.growth) continue;
      if (trend.history->replaced.empty()) trend.near_miss = RiseIn(series, own);
      if (scope_.heap() != capture::HeapId::kMappings)
        trend.doubt = DoubtAboutSamples(*trend.history, own, histories_.intervals[process]);
    }
    if (scope_.heap() == capture::HeapId::kMalloc) DoubtWhatMayReplace(model_, process, trends);
    return true;
  }

  bool WasOutlived(ProcessId process) const {
    return model_.processes[process].facts.summary() == proto::SUMMARY_OUTLIVED &&
           EndOf(model_, process) <= to_ns_;
  }

  // Of the moments at which one of them is measured, that at which those alive held most.
  uint64_t FullestMoment(std::span<const ProcessTrend> trends) const {
    std::vector<std::pair<uint64_t, double>> changes;
    std::vector<uint64_t> moments;
    for (const ProcessTrend& one : trends) {
      double held = 0;
      for (const Level& level : one.trend.history->held) {
        const double now = RecordedAt(*one.trend.history, level.time_ns).value;
        changes.emplace_back(level.time_ns, now - std::exchange(held, now));
      }
      changes.emplace_back(EndOf(model_, one.process) + 1, -held);
      moments.push_back(one.moment_ns);
    }
    std::ranges::sort(changes);
    std::ranges::sort(moments);
    std::pair<double, uint64_t> fullest{-1, 0};
    double held = 0;
    auto next = changes.begin();
    for (const uint64_t moment_ns : moments) {
      for (; next != changes.end() && next->first <= moment_ns; ++next) held += next->second;
      fullest = std::max(fullest, {held, moment_ns});
    }
    return fullest.second;
  }

  void AddUp(std::span<const ProcessTrend> trends, Finding& finding) const {
    if (trends.empty()) return;
    // Where only some processes grow, the row is about a moment of theirs.
    std::vector<ProcessTrend> growing;
    std::ranges::copy_if(trends, std::back_inserter(growing),
                         [](const ProcessTrend& one) { return one.trend.growth.has_value(); });
    const uint64_t moment_ns = trends.size() == 1
                                   ? trends[0].moment_ns
                                   : FullestMoment(growing.empty() ? trends : growing);
    for (const ProcessTrend& one : trends) {
      const proto::Process& facts = model_.processes[one.process].facts;
      // A pulled capture's entries stand for processes that were there together.
      const bool is_fleet = facts.summary() != proto::SUMMARY_NONE;
      if (one.trend.doubt && (!finding.doubt || one.trend.doubt->rise > finding.doubt->rise))
        finding.doubt = one.trend.doubt;
      if (is_fleet || one.moment_ns == moment_ns ||
          (facts.start_ns() <= moment_ns && moment_ns <= EndOf(model_, one.process)))
        AddOne(one, is_fleet ? one.moment_ns : moment_ns, finding);
    }
  }

  void AddOne(const ProcessTrend& one, uint64_t moment_ns, Finding& finding) const {
    const Trend& trend = one.trend;
    const capture::Estimate held = RecordedAt(*trend.history, moment_ns);
    const auto interval = static_cast<double>(model_.processes[one.process].facts.mean_interval());
    finding.held += {held, held.variance > 0.5 ? interval : 0};
    // What a shutdown frees is not replaced.
    const capture::Estimate replaced =
        LevelAt(trend.history->replaced, std::min(moment_ns, trend.life.to_ns)).live;
    finding.replaced += {std::min(replaced.value, held.value), replaced.variance};
    for (size_t i = 0; i < finding.shape.size(); ++i) {
      const uint64_t before_ns =
          trend.life.length() / finding.shape.size() * (finding.shape.size() - 1 - i);
      // It is drawn as if the old blocks that it replaced had been its own.
      finding.shape[i] +=
          LevelAt(trend.history->held, trend.life.to_ns - before_ns).live.value + replaced.value;
    }
    if (!finding.near_miss) finding.near_miss = trend.near_miss;
    if (!trend.growth) return;
    finding.bytes_per_second += trend.growth->BytesPerSecond();
    if (!finding.growth || trend.growth->BytesPerSecond() > finding.growth->BytesPerSecond())
      finding.growth = trend.growth;
  }

  const Scope& scope_;
  const capture::Model& model_ = scope_.model();
  const uint64_t to_ns_ = scope_.selection().to_ns.value_or(UINT64_MAX);
  const Histories& histories_;
};

}  // namespace

void FindTrends(const Scope& scope, const Histories& histories, std::span<Finding> findings) {
  const TrendFinder finder(scope, histories);
  for (auto& [site, trends] : finder.BySite()) finder.Combine(std::move(trends), findings[site]);
}

}  // namespace dowse::analysis
