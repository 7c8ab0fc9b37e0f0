#include <algorithm>
#include <cmath>
#include <span>
#include <vector>

#include "analysis/measurement/process_totals.h"
#include "base/text.h"
#include "base/units.h"
#include "cli/render/charts.h"
#include "cli/render/page.h"

namespace dowse::cli {
namespace {

namespace proto = capture::proto;
using analysis::Grouping;
using analysis::Metric;
using analysis::ValueWithError;

class TextWriter {
 public:
  TextWriter(const analysis::Profile& profile, const ReportLayout& layout, const Terminal& terminal)
      : profile_(profile),
        model_(profile.model()),
        layout_(layout),
        terminal_(terminal),
        totals_(analysis::TotalsByProcess(profile.scope)),
        ranked_(analysis::RankByPeak(profile.scope, totals_)) {}

  std::string Write() {
    if (model_.start.has_snapshot()) return WriteSnapshot();
    AddHeading(page_, profile_, ranked_);
    page_.AddGaps(warnings_);
    const Metric metric = profile_.measurement.metric;
    if (!analysis::IsTime(metric)) AddKills(page_, profile_.scope);
    AddTotals(page_, profile_, {peak_scope_, most_mapped_}, ranked_);
    AddDumps();
    const bool by_site = layout_.grouping == Grouping::kSite;
    const std::optional<analysis::ResidentSummary> resident =
        by_site && !layout_.tree && (metric == Metric::kPeak || analysis::IsLevel(metric))
            ? LargestResident()
            : std::nullopt;
    const std::string remark = resident ? RemarkOn(*resident) : "";
    if (!remark.empty()) page_.AddWarnings({{analysis::Warning::Kind::kDetail, remark}});
    if (metric == Metric::kPeak) AddLosses();
    AddHangs(page_, profile_);
    if (listed_.size() > 1 && by_site && !analysis::IsOfLocks(metric)) AddProcesses();
    if (layout_.tree) {
      AddTree(page_, profile_);
    } else if (analysis::IsOfLocks(metric)) {
      AddContention();
      if (layout_.is_brief) AddGlimpseOfSamples();
    } else if (analysis::IsTime(metric) && by_site) {
      AddTime(profile_.measurement, profile_.sites, /*with_callers=*/!layout_.is_brief);
    } else if (metric == Metric::kWall && layout_.grouping == Grouping::kThread &&
               !model_.start.has_import()) {
      AddWallThreads(page_, model_, profile_.measurement);
    } else if (profile_.measurement.total.value() >= 0.5) {
      AddBreakdown(profile_.measurement, TitleOf(metric));
    }
    if (most_mapped_ && !layout_.tree &&
        most_mapped_->total.value() > 2 * profile_.measurement.total.value())
      AddBreakdown(*most_mapped_, "The most that was mapped,");
    if (resident && (!remark.empty() || !layout_.is_brief))
      AddResident(page_, model_, *resident, listed_.size() > 1);
    if (metric == Metric::kPeak && by_site) AddGlimpseOfTime();
    if (layout_.has_histograms) AddHistograms();
    AddEventSummary(page_, profile_.scope);
    if (layout_.lists_events) AddEventList(page_, profile_.scope);
    page_.AddWarnings(warnings_);
    if (profile_.scope.Knows(metric)) AddNextStepFor(page_, profile_, listed_);
    return std::move(page_.text);
  }

 private:
  std::string WriteSnapshot() {
    AddSnapshotHeading(page_, profile_);
    page_.AddWarnings(warnings_);
    const bool has_blocks = profile_.measurement.total.value() >= 0.5;
    if (layout_.tree) {
      AddTree(page_, profile_);
    } else if (layout_.grouping == Grouping::kSite) {
      AddHolders(page_, profile_);
    } else if (has_blocks) {
      AddBreakdown(profile_.measurement, TitleOf(Metric::kHeld));
    }
    const bool is_first = !layout_.tree && layout_.grouping == Grouping::kSite;
    if (has_blocks) page_.AddNextStep(is_first ? "report" : "view", is_first ? "--by type" : "");
    return std::move(page_.text);
  }

  void AddDumps() {
    constexpr size_t kMostShown = 4;
    std::string names;
    for (size_t i = 0; i < model_.dumps.size(); ++i) {
      const proto::Dump& dump = model_.dumps[i];
      if (i == kMostShown - 1 && model_.dumps.size() > kMostShown && layout_.rows != SIZE_MAX) {
        names += fmt::format(", {} more", model_.dumps.size() - kMostShown);
        i = model_.dumps.size() - 2;
      } else {
        names += fmt::format("{}{} at {}", i == 0 ? "" : ", ",
                             Shortened(Printable(dump.name()), 64), FormatDuration(dump.time_ns()));
      }
    }
    if (!names.empty()) page_.text += fmt::format("  dumps      {}\n", names);
  }

  // A moment says what was held then. It has no bearing on the highest figures.
  analysis::Scope ScopeOfPeaks() const {
    analysis::Selection selection = profile_.scope.selection();
    if (!selection.to_ns || !analysis::IsLevel(selection.metric)) return profile_.scope;
    selection.to_ns.reset();
    return analysis::Scope::Of(model_, selection).value();
  }

  void AddLosses() {
    if (!model_.start.finds_leaks() || !model_.history.is_known() || model_.start.has_import())
      return;
    const analysis::Verdicts verdicts = analysis::Judge(profile_.scope, profile_.sites, {});
    ReportLayout brief = layout_;
    brief.is_brief = true;
    Page page{brief, terminal_};
    AddVerdicts(page, verdicts);
    page_.text += page.text;
    warnings_.insert(warnings_.end(), verdicts.warnings.begin(), verdicts.warnings.end());
  }

  std::optional<analysis::ResidentSummary> LargestResident() const {
    auto residents = analysis::SummariseResident(peak_scope_, profile_.sites);
    if (residents.empty() || profile_.scope.selection().SplitsProcesses() ||
        profile_.scope.heap() != capture::HeapId::kMalloc)
      return std::nullopt;
    return std::move(residents[0]);
  }

  bool IsHidden(capture::ProcessId id) const {
    return layout_.rows != SIZE_MAX && analysis::IsStub(model_.processes[id].facts, totals_[id]);
  }

  std::vector<capture::ProcessId> WithoutStubs() const {
    std::vector<capture::ProcessId> listed = ranked_;
    std::erase_if(listed, [this](capture::ProcessId id) { return IsHidden(id); });
    return listed.empty() ? ranked_ : listed;
  }

  void AddTime(const analysis::Measurement& time, const analysis::Sites& sites, bool with_callers) {
    if (time.metric == Metric::kWall && !model_.start.has_import())
      return AddWallSites(page_, model_, time, sites, with_callers);
    AddFunctions(page_, model_, time, sites);
    if (with_callers) AddCallers(page_, model_, time, sites);
  }

  // By site, the holders come with a glimpse of the waiters and the locks.
  void AddContention() {
    const analysis::Measurement& measured = profile_.measurement;
    if (measured.total.value() < 0.5) {
      if (profile_.scope.Knows(measured.metric) && model_.hangs.empty())
        page_.text += "\nNo waits for locks were seen. `--wall` shows every kind of wait.\n";
      return;
    }
    if (layout_.grouping == Grouping::kLock)
      return AddLocks(page_, profile_, measured, layout_.rows);
    AddBreakdown(measured, TitleOf(measured.metric));
    if (layout_.grouping != Grouping::kSite || measured.metric != Metric::kLockBlame) return;
    const size_t rows = std::max<size_t>(layout_.rows / 3, 3);
    const analysis::Measurement waits = analysis::Measure(profile_.scope, Metric::kLockWait);
    if (waits.total.value() < 0.5) return;
    AddBreakdown(waits, TitleOf(waits.metric), rows);
    AddLocks(page_, profile_, waits, rows);
  }

  void AddGlimpseOfSamples() {
    const Metric metric = model_.has_wall_time() ? Metric::kWall : Metric::kCpu;
    if (!profile_.scope.Knows(metric)) return;
    const auto sites =
        analysis::Sites::Of(model_, profile_.scope.selection(), /*is_for_time=*/true);
    AddTime(analysis::Measure(profile_.scope, metric), sites.value(), /*with_callers=*/false);
  }

  void AddGlimpseOfTime() {
    AddGlimpseOfSamples();
    if (!profile_.scope.Knows(Metric::kLockBlame)) return;
    const analysis::Measurement blame = analysis::Measure(profile_.scope, Metric::kLockBlame);
    if (blame.total.value() >= 0.5) AddBreakdown(blame, TitleOf(blame.metric));
  }

  void AddProcesses() {
    const size_t shown =
        std::min(listed_.size(),
                 layout_.rows == SIZE_MAX ? SIZE_MAX : std::max<size_t>(layout_.rows / 2, 3));
    const bool by_time = analysis::IsTime(profile_.measurement.metric);
    Metric metric = model_.start.import().lacks_peak() ? Metric::kLive : Metric::kPeak;
    if (by_time) metric = Metric::kCpu;
    if (model_.start.has_import() && !profile_.scope.Knows(metric)) return;
    const char* title =
        metric == Metric::kLive ? "Processes by live bytes" : "Processes by their own peak";
    Rows rows;
    for (const capture::ProcessId id : std::span(listed_).first(shown)) {
      const proto::Process& facts = model_.processes[id].facts;
      const ValueWithError peak{
          totals_[id].peak(),
          totals_[id].peak().variance > 0 ? 2 * static_cast<double>(facts.mean_interval()) : 0,
          totals_[id].peak_doubt};
      ValueWithError figure = by_time ? ValueWithError{{totals_[id].time.cpu.value}} : peak;
      if (metric == Metric::kLive) figure = {totals_[id].counters.live};
      const bool is_seen = by_time ? analysis::HasAgent(facts) : profile_.scope.IsVisible(id);
      rows.push_back({is_seen ? Amount(figure.value(), metric) : "not seen",
                      ErrorBar(figure, metric),
                      facts.pid() != 0 ? fmt::format("pid {}", facts.pid()) : "",
                      EndingInWords(facts), Printable(capture::TitleOf(facts))});
    }
    page_.AddTable(TitleFor(by_time ? "Processes by CPU time" : title, shown, listed_.size()), rows,
                   "rlllf");
  }

  template <typename Row, typename Describe>
  Rows TopRows(const analysis::Measurement& measured, const std::vector<Row>& all, size_t most,
               Describe describe) const {
    const Metric metric = measured.metric;
    const auto figures = [&](const ValueWithError& figure) -> std::vector<std::string> {
      return {Amount(figure.value(), metric), ErrorBar(figure, metric),
              fmt::format("{:.1f}%", 100 * figure.value() / measured.total.value())};
    };
    Rows rows;
    ValueWithError rest;
    size_t shown = 0;
    for (const Row& row : all) {
      bool is_folded = IsNoise(row.figure, measured.total.value(), layout_);
      if constexpr (requires { row.process; }) is_folded |= IsHidden(row.process);
      if (shown == most || (is_folded && shown != 0)) {
        rest += row.figure;
        continue;
      }
      ++shown;
      rows.push_back(figures(row.figure));
      describe(row, rows);
    }
    if (shown < all.size())
      rows.emplace_back(figures(rest))
          .push_back(fmt::format("({})", Counted(all.size() - shown, "other", "others")));
    return rows;
  }

  void AddBreakdown(const analysis::Measurement& measured, const char* what,
                    std::optional<size_t> fewer_rows = std::nullopt) {
    const size_t most = fewer_rows.value_or(layout_.rows);
    const std::string title =
        fmt::format("{} by {}", what, analysis::kGroupingNames.at(IndexOf(layout_.grouping)));
    const auto describe_group = [this](const analysis::GroupRow& group, Rows& rows) {
      std::string ids = group.pid != 0 ? fmt::format("pid {}", group.pid) : "";
      if (group.tid != 0) ids += fmt::format(", tid {}", group.tid);
      if (group.blocks != 0)
        ids = Counted(std::llround(std::min(group.blocks, 9e18)), "block", "blocks");
      const std::string name = group.process != capture::ProcessId{}
                                   ? capture::TitleOf(model_.processes[group.process].facts)
                                   : group.name;
      rows.back().insert(rows.back().end(), {Printable(name), ids});
    };
    page_.AddTable(
        title,
        layout_.grouping == Grouping::kSite
            ? TopRows(measured, analysis::BySite(model_, measured, profile_.sites), most,
                      DescribeSite<analysis::SiteRow>)
            : TopRows(measured,
                      analysis::ByGroup(model_, measured, profile_.sites, layout_.grouping), most,
                      describe_group),
        layout_.grouping == Grouping::kSite ? "rlrnf" : "rlrff");
  }

  void AddHistograms() {
    const auto buckets = profile_.scope.Histograms();
    const auto add = [this](const char* title, std::span<const int64_t> blocks, auto format_limit) {
      const auto most = static_cast<double>(std::ranges::max(blocks));
      Rows rows;
      for (size_t bits = 0; bits < blocks.size(); ++bits) {
        const auto count = static_cast<double>(blocks[bits]);
        if (count > 0)
          rows.push_back({"under", format_limit(uint64_t{1} << bits), FormatCount(count),
                          Bar(count / most, 30)});
      }
      if (!rows.empty()) page_.AddTable(title, rows, "lrrl");
    };
    add("Blocks by size", std::span(buckets).first(capture::kFirstLifetimeBucket),
        [](uint64_t bytes) { return FormatBytes(static_cast<double>(bytes)); });
    add("Freed blocks by lifetime", std::span(buckets).subspan(capture::kFirstLifetimeBucket),
        FormatDuration);
  }

  const analysis::Profile& profile_;
  const capture::Model& model_;
  const ReportLayout& layout_;
  const Terminal& terminal_;
  Table<capture::ProcessId, analysis::ProcessTotals> totals_;
  std::vector<capture::ProcessId> ranked_;
  std::vector<capture::ProcessId> listed_ = WithoutStubs();
  const analysis::Scope peak_scope_ = ScopeOfPeaks();
  const std::optional<analysis::Measurement> most_mapped_ =
      analysis::IsOfMappings(profile_.measurement.metric) && !model_.start.has_import()
          ? std::optional(analysis::MeasureMostMapped(peak_scope_))
          : std::nullopt;
  std::vector<analysis::Warning> warnings_ = profile_.warnings;
  Page page_{layout_, terminal_};
};

}  // namespace

std::string TextReport(const analysis::Profile& profile, const ReportLayout& layout,
                       const Terminal& terminal) {
  return TextWriter(profile, layout, terminal).Write();
}

}  // namespace dowse::cli
