#include "analysis/summaries/rss_split.h"

#include <algorithm>
#include <map>

#include "analysis/measurement/process_totals.h"
#include "analysis/summaries/key_surveys.h"
#include "analysis/warnings/unseen_memory.h"

namespace dowse::analysis {
namespace {

using capture::ProcessId;
using capture::proto::Survey;

double Bytes(uint64_t count) { return static_cast<double>(count); }

std::vector<SiteRow> MappingsIn(const Survey& survey, const capture::Model& model,
                                const Sites& sites, SiteNumbers& numbers) {
  std::map<uint32_t, std::pair<SiteRow, CallerTally>> by_site;
  for (int i = 0; i < survey.mapping_cells_size(); ++i) {
    if (survey.mapping_bytes(i) == 0) continue;
    const capture::StackId stack = model.cells[capture::CellId{survey.mapping_cells(i)}].stack;
    const auto [entry, is_new] = by_site.try_emplace(numbers.Of(stack));
    auto& [row, callers] = entry->second;
    if (is_new) row.place = PlaceOf(model, sites.SiteOf(stack));
    row.figure += {{Bytes(survey.mapping_bytes(i))}};
    callers.Add(stack, Bytes(survey.mapping_bytes(i)));
  }
  std::vector<SiteRow> rows;
  rows.reserve(by_site.size());
  for (auto& [number, site] : by_site)
    rows.emplace_back(std::move(site.first)).caller = site.second.Heaviest(model, sites);
  std::ranges::stable_sort(rows, std::greater(),
                           [](const SiteRow& row) { return row.figure.value(); });
  return rows;
}

ResidentSplit SplitOf(const Survey& survey, const Scope& scope, const Sites& sites,
                      SiteNumbers& numbers, bool sees_heap) {
  const capture::proto::Process& facts = scope.model().processes[ProcessId{survey.process()}].facts;
  const double live = Bytes(std::min(survey.live_heap(), survey.allocator()));
  const double other = Bytes(survey.allocator()) - live;
  const bool sees_all = sees_heap && !facts.was_running() && !facts.was_forked();
  const double interval =
      survey.time_ns() >= facts.sampled_since_ns() ? Bytes(facts.mean_interval()) : 0;
  return {
      survey.time_ns(),
      survey.is_last(),
      false,
      0,
      TotalOf(survey),
      live,
      std::min(ValueWithError{{live, live * interval}, interval}.Error(), std::max(live, other)),
      Bytes(survey.dowse()),
      {{"live_heap", "live heap", live},
       {"allocator_slack", "allocator slack", sees_all ? other : 0},
       {"unrecorded_heap", "unrecorded heap and slack", sees_all ? 0 : other},
       {"mappings", "own mappings", MappedIn(survey)},
       {"shared", "shared memory", Bytes(survey.shared())},
       {"stacks", "thread stacks", Bytes(survey.stacks())},
       {"files", "file-backed pages", Bytes(survey.files())},
       {"static_data", "static data", Bytes(survey.static_data())},
       {"dowse", "dowse itself", Bytes(survey.dowse())},
       {"rest", "the rest", Bytes(survey.rest())}},
      MappingsIn(survey, scope.model(), sites, numbers)};
}

}  // namespace

bool ResidentSplit::HasLittleHeap() const {
  constexpr double kNotableBytes = 6 << 20;
  return total - dowse >= kNotableBytes &&
         live_heap + heap_error + unexplained < (total - dowse) / 2;
}

std::vector<ResidentSummary> SummariseResident(const Scope& scope, const Sites& sites) {
  const capture::Model& model = scope.model();
  const auto totals = TotalsByProcess(scope);
  const auto unseen = UnseenMemoryIn(scope);
  SiteNumbers numbers(model, sites);
  std::vector<ResidentSummary> summaries;
  for (const auto& entry : ResidentHistories(scope)) {
    const ProcessId process = entry.first;
    const ResidentHistory& history = entry.second;
    if (history.surveys.empty()) continue;
    const capture::proto::Process& facts = model.processes[process].facts;
    const bool sees_heap = !capture::HasUnseenAllocator(facts) &&
                           facts.obstacle() == capture::proto::OBSTACLE_NONE &&
                           unseen[process].escaped == 0;
    const auto split = [&](const Survey& survey) {
      return SplitOf(survey, scope, sites, numbers, sees_heap);
    };
    const KeySurvey peak = SurveyOfPeak(
        scope, process, history,
        scope.heap() == capture::HeapId::kMalloc ? totals[process].stored_peak.value : 0);
    ResidentSummary summary{process, std::max(history.highest, TotalOf(peak.survey)),
                            split(peak.survey), std::nullopt, split(*history.surveys.back())};
    summary.peak.is_derived = peak.is_derived;
    summary.peak.unexplained = peak.unexplained;
    if (const auto later = SurveyOfAftermath(model, process, history, peak.survey);
        later && !summary.peak.HasLittleHeap() && split(later->survey).HasLittleHeap())
      summary.later = split(later->survey);
    summaries.push_back(std::move(summary));
  }
  std::ranges::stable_sort(summaries, std::greater(), &ResidentSummary::highest);
  return summaries;
}

}  // namespace dowse::analysis
