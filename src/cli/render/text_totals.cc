// The totals at the top of a report.
#include <algorithm>
#include <array>
#include <cmath>

#include "analysis/measurement/surveys.h"
#include "base/units.h"
#include "cli/render/charts.h"
#include "cli/render/page.h"

namespace dowse::cli {
namespace {

namespace proto = capture::proto;
using analysis::Metric;

class TotalsWriter {
 public:
  TotalsWriter(Page& page, const analysis::Profile& profile, const Peaks& peaks,
               std::span<const capture::ProcessId> ranked)
      : page_(page), profile_(profile), peaks_(peaks), ranked_(ranked) {}

  void Write() {
    const bool shows_heap =
        profile_.scope.IsVisible() && !analysis::IsTime(profile_.measurement.metric);
    Rows rows = shows_heap ? HeapTotals() : Rows{};
    if (analysis::IsOfMappings(profile_.measurement.metric)) AddMappedTotals(rows);
    if (!analysis::IsTime(profile_.measurement.metric)) AddFootprint(rows);
    for (const analysis::MetricInfo& info : analysis::kMetrics) {
      if (analysis::IsTime(info.metric) && profile_.scope.Knows(info.metric))
        rows.push_back(TotalRow(analysis::Measure(profile_.scope, info.metric),
                                model_.start.import().has_no_unit() ? "" : info.remark));
    }
    page_.AddTable("", rows, "lrlf");
    const std::string line =
        shows_heap && !model_.start.import().has_no_timeline() &&
                !analysis::IsReleasedInBulk(model_, profile_.scope.selection().heap)
            ? Sparkline(profile_.scope, std::min<size_t>(page_.terminal.width() - 14, 48))
            : "";
    if (!line.empty()) page_.text += fmt::format("  heap       {}\n", line);
    if (shows_heap && model_.heaps.size() > 1) {
      page_.text += fmt::format("  This is heap {}. For --heap there is also: {}\n",
                                Printable(profile_.scope.selection().heap), OtherHeaps());
    }
  }

 private:
  std::string MomentOf(const analysis::Measurement& measured) const {
    if (model_.start.import().has_no_timeline()) return "";
    if (measured.moment_ns) return "at " + FormatDuration(*measured.moment_ns);
    const bool is_fleet = model_.processes[ranked_[0]].facts.summary() != proto::SUMMARY_NONE;
    return ranked_.size() > 1 && !is_fleet ? "summed over each process's end" : "at the end";
  }

  void AddMappedTotals(Rows& rows) const {
    const analysis::Measurement& mapped = profile_.measurement;
    rows.push_back(TotalRow(
        mapped, fmt::format("{}, {}", MomentOf(mapped), analysis::InfoOf(mapped.metric).remark)));
    if (peaks_.mapped && peaks_.mapped->total.value() > mapped.total.value() + 0.5) {
      rows.push_back(TotalRow(*peaks_.mapped, MomentOf(*peaks_.mapped)));
      rows.back()[0] = "most mapped";
    }
  }

  // It goes right under the peak, which alone can mislead either way.
  void AddFootprint(Rows& rows) const {
    constexpr std::array kMethods = {
        "at most, in the largest process", "all processes together, by PSS",
        "all processes together, estimated from PSS", "all processes together, by RSS"};
    const auto footprint = analysis::HighestFootprint(peaks_.scope);
    if (!footprint || model_.surveys.empty() || profile_.scope.selection().SplitsProcesses())
      return;
    std::string remark = ranked_.size() > 1 ? kMethods.at(IndexOf(footprint->method))
                                            : "at most, without dowse's own";
    if (footprint->time_ns)
      remark = fmt::format("at {}, {}", FormatDuration(*footprint->time_ns), remark);
    const bool has_peak = !rows.empty() && profile_.scope.Knows(Metric::kPeak);
    if (has_peak) {
      const analysis::ValueWithError peak = analysis::Measure(peaks_.scope, Metric::kPeak).total;
      if (2 * footprint->bytes < peak.value() - peak.Error())
        remark = "at most; the rest of the heap was untouched";
    }
    rows.insert(has_peak ? rows.begin() + 1 : rows.end(),
                {"rss", FormatBytes(footprint->bytes), "", remark});
  }

  std::string OtherHeaps() const {
    std::vector<std::string> names{"malloc"};
    for (const capture::HeapId id : model_.heaps.ids()) names.push_back(model_.heaps[id]);
    std::erase(names, profile_.scope.selection().heap);
    return Shortened(Printable(ShellWords(names)), page_.terminal.width());
  }

  static std::vector<std::string> TotalRow(const analysis::Measurement& measured,
                                           std::string remark) {
    return {std::string(analysis::NameOf(measured.metric)),
            Amount(measured.total.value(), measured.metric),
            ErrorBar(measured.total, measured.metric), std::move(remark)};
  }

  Rows HeapTotals() const {
    const analysis::Scope& scope = profile_.scope;
    const bool is_tree = ranked_.size() > 1;
    Rows rows;
    if (scope.Knows(Metric::kPeak)) {
      const auto peak = analysis::Measure(peaks_.scope, Metric::kPeak);
      std::string when = MomentOf(peak);
      if (is_tree) when += when.empty() ? "all processes together" : ", all processes together";
      rows.push_back(TotalRow(peak, when));
    }
    if (scope.Knows(Metric::kLive)) {
      const auto live = analysis::Measure(scope, Metric::kLive);
      rows.push_back(TotalRow(live, MomentOf(live)));
    }
    if (scope.Knows(Metric::kAllocated)) {
      rows.push_back(TotalRow(analysis::Measure(scope, Metric::kAllocated), AllocationCount()));
    } else if (!analysis::CountsBytes(profile_.measurement.metric)) {
      rows.push_back(TotalRow(profile_.measurement, ""));
    }
    return rows;
  }

  std::string AllocationCount() const {
    const analysis::Scope& scope = profile_.scope;
    if (!scope.Knows(Metric::kAllocations)) return "";
    const double count = analysis::Measure(scope, Metric::kAllocations).total.value();
    std::string text = "in " + Counted(std::llround(std::min(count, 9e18)), "call", "calls");
    if (scope.selection().to_ns && !scope.selection().from_ns)
      text += " until " + FormatDuration(*scope.selection().to_ns);
    if (!scope.Knows(Metric::kTemporary)) return text;
    const double temporary = analysis::Measure(scope, Metric::kTemporary).total.value();
    return fmt::format("{}, {:.0f}% of them temporary", text,
                       count > 0 ? 100 * temporary / count : 0);
  }

  Page& page_;
  const analysis::Profile& profile_;
  const capture::Model& model_ = profile_.model();
  const Peaks& peaks_;
  std::span<const capture::ProcessId> ranked_;
};

}  // namespace

void AddTotals(Page& page, const analysis::Profile& profile, const Peaks& peaks,
               std::span<const capture::ProcessId> ranked) {
  TotalsWriter(page, profile, peaks, ranked).Write();
}

}  // namespace dowse::cli
