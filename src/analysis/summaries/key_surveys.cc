#include "analysis/summaries/key_surveys.h"

#include <algorithm>
#include <cmath>

#include "analysis/measurement/process_totals.h"

namespace dowse::analysis {
namespace {

namespace proto = capture::proto;

// RSS within this share of its peak counts as being at the peak.
constexpr double kPlateau = 0.95;

struct RssMoment {
  uint64_t time_ns = 0;
  double resident = 0;
  double heap = 0;  // Both as recorded, resident or not.
  double mappings = 0;
  double files_and_shared = 0;  // Only readings have it.
};

template <typename Row>
RssMoment MomentOf(const Row& row, double resident) {
  return {row.time_ns(), resident, static_cast<double>(row.recorded_heap()),
          static_cast<double>(row.recorded_mappings())};
}

RssMoment MomentOf(const proto::Resident& row) {
  RssMoment moment = MomentOf(row, static_cast<double>(row.bytes()));
  moment.files_and_shared = static_cast<double>(row.files_and_shared());
  return moment;
}

// Older captures have only the resident part.
RssMoment MomentOf(const proto::Survey& survey) {
  RssMoment moment = MomentOf(survey, TotalOf(survey));
  moment.heap = std::max(moment.heap, static_cast<double>(survey.live_heap()));
  return moment;
}

std::vector<RssMoment> MomentsIn(const ResidentHistory& history) {
  std::vector<RssMoment> moments;
  for (const proto::Resident* row : history.readings) {
    // In older captures a reading says nothing of the heap.
    if (row->recorded_heap() != 0 || row->recorded_mappings() != 0)
      moments.push_back(MomentOf(*row));
  }
  for (const proto::Survey* survey : history.surveys) moments.push_back(MomentOf(*survey));
  std::ranges::stable_sort(moments, {}, &RssMoment::time_ns);
  return moments;
}

// The heap's peak lies between two readings. RSS was at least that of the earlier one, and follows
// the heap up, as far as the kernel's mark allows.
RssMoment AtHeapPeak(const ResidentHistory& history, uint64_t time_ns, double heap) {
  const auto after =
      std::ranges::upper_bound(history.readings, time_ns, {}, &proto::Resident::time_ns);
  RssMoment moment;
  if (after != history.readings.begin()) moment = MomentOf(*after[-1]);
  constexpr double kMostBytesPerByte = 1.5;
  const double next = after != history.readings.end() ? static_cast<double>((*after)->bytes()) : 0;
  const double reach = moment.resident + kMostBytesPerByte * std::max(heap - moment.heap, 0.0);
  const auto others =
      static_cast<double>(history.surveys[0]->files() + history.surveys[0]->dowse());
  const bool has_reached_mark =
      reach + (moment.resident == 0 ? others : 0) >= kPlateau * history.highest;
  const bool stayed =
      next >= kPlateau * history.highest && heap - moment.heap >= (next - moment.resident) / 4;
  return {time_ns, has_reached_mark || stayed ? history.highest : moment.resident, heap,
          moment.mappings, moment.files_and_shared};
}

RssMoment FindPeak(const Scope& scope, capture::ProcessId process, const ResidentHistory& history,
                   double heap_peak) {
  const uint64_t heap_peak_ns = scope.model().PeakOf(process, capture::HeapId::kMalloc).time_ns;
  if (heap_peak > 0 && scope.Has(capture::Tick{heap_peak_ns})) {
    const RssMoment moment = AtHeapPeak(history, heap_peak_ns, heap_peak);
    if (moment.resident >= kPlateau * history.highest) return moment;
  }
  const std::vector<RssMoment> moments = MomentsIn(history);
  const double plateau = kPlateau * std::ranges::max(moments, {}, &RssMoment::resident).resident;
  return std::ranges::max(moments, {}, [&](const RssMoment& moment) {
    return std::pair(moment.resident >= plateau, moment.heap + moment.resident);
  });
}

uint64_t WholePart(double bytes) { return static_cast<uint64_t>(std::clamp(bytes, 0.0, 4e18)); }

// Returns how many bytes they gained.
double ScaleMappings(proto::Survey& survey, const RssMoment& from, const RssMoment& to) {
  const double mapped = MappedIn(survey);
  if (mapped <= 0 || from.mappings <= 0 || to.mappings <= 0) return 0;
  const double gain =
      std::clamp((to.mappings - from.mappings) * std::min(mapped / from.mappings, 1.0), -mapped,
                 std::max(to.resident - from.resident, 0.0));
  for (uint64_t& bytes : *survey.mutable_mapping_bytes())
    bytes = WholePart(static_cast<double>(bytes) * (1 + gain / mapped));
  return MappedIn(survey) - mapped;
}

// What files and shared memory gained goes to the larger of the two. Returns it.
double AddFilesAndShared(proto::Survey& survey, const ResidentHistory& history, const RssMoment& to,
                         double most) {
  // Each survey comes with a reading.
  const auto after =
      std::ranges::upper_bound(history.readings, survey.time_ns(), {}, &proto::Resident::time_ns);
  if (after == history.readings.begin()) return 0;
  const double gain = std::clamp(to.files_and_shared - MomentOf(*after[-1]).files_and_shared, 0.0,
                                 std::max(most, 0.0));
  if (survey.shared() > survey.files()) {
    survey.set_shared(survey.shared() + WholePart(gain));
  } else if (gain < static_cast<double>(survey.files())) {
    survey.set_files(survey.files() + WholePart(gain));
  } else {
    return 0;
  }
  return gain;
}

KeySurvey Derive(const ResidentHistory& history, const proto::Survey& nearest,
                 const RssMoment& peak) {
  const RssMoment from = MomentOf(nearest);
  KeySurvey derived{nearest, true};
  proto::Survey& survey = derived.survey;
  double gap = std::max(peak.resident - from.resident, 0.0) - ScaleMappings(survey, from, peak);
  gap -= AddFilesAndShared(survey, history, peak, gap);
  survey.set_time_ns(peak.time_ns);
  survey.set_is_last(false);
  const auto allocator = static_cast<double>(survey.allocator());
  const double gain = peak.heap - from.heap;
  const double live = std::clamp(static_cast<double>(survey.live_heap()) + gain, 0.0,
                                 allocator + std::max(gap, 0.0));
  // New blocks bring their headers and gaps with them.
  const double grown = std::clamp(std::max(live - allocator, 1.5 * gain), 0.0, std::max(gap, 0.0));
  const double given_back = std::max(TotalOf(survey) - peak.resident, 0.0);
  survey.set_allocator(WholePart(std::max(allocator + grown - given_back, live)));
  survey.set_live_heap(WholePart(live));
  survey.set_recorded_heap(WholePart(peak.heap));
  survey.set_recorded_mappings(WholePart(peak.mappings));
  derived.unexplained = std::max(gap - grown, 0.0);
  survey.set_rest(survey.rest() + WholePart(derived.unexplained));
  return derived;
}

// `other` is one more to start from.
KeySurvey SurveyAt(const ResidentHistory& history, const RssMoment& wanted,
                   const proto::Survey& other) {
  const auto distance = [&](const proto::Survey* survey) {
    const RssMoment moment = MomentOf(*survey);
    // A change in the heap is recorded, while one in RSS has to be guessed at.
    return 3 * std::abs(wanted.resident - moment.resident) + std::abs(wanted.heap - moment.heap);
  };
  const proto::Survey* nearest =
      std::ranges::min(std::ranges::min(history.surveys, {}, distance), &other, {}, distance);
  return distance(nearest) <= (1 - kPlateau) * wanted.resident ? KeySurvey{*nearest}
                                                               : Derive(history, *nearest, wanted);
}

}  // namespace

KeySurvey SurveyOfPeak(const Scope& scope, capture::ProcessId process,
                       const ResidentHistory& history, double heap_peak) {
  return SurveyAt(history, FindPeak(scope, process, history, heap_peak), *history.surveys[0]);
}

std::optional<KeySurvey> SurveyOfAftermath(const capture::Model& model, capture::ProcessId process,
                                           const ResidentHistory& history,
                                           const proto::Survey& peak) {
  constexpr uint64_t kShortestState = 250'000'000;
  const proto::Process& facts = model.processes[process].facts;
  const uint64_t end_ns = std::max(EndOf(model, process), facts.start_ns());
  const uint64_t least_ns = std::max((end_ns - facts.start_ns()) / 5, kShortestState);
  const auto is_after_fall = [&](const RssMoment& moment) {
    return moment.time_ns > peak.time_ns() &&
           2 * moment.heap < static_cast<double>(peak.live_heap()) &&
           2 * moment.resident > history.highest;
  };
  const std::vector<RssMoment> moments = MomentsIn(history);
  for (auto end = moments.begin(); end != moments.end();) {
    const auto first = std::find_if(end, moments.end(), is_after_fall);
    end = std::find_if_not(first, moments.end(), is_after_fall);
    if (first == end) break;
    const uint64_t until_ns = end != moments.end() ? end->time_ns : end_ns;
    if (end == moments.end() && facts.ending() != proto::ENDING_EXIT)
      return SurveyAt(history, end[-1], peak);
    if (first->time_ns + least_ns > until_ns) continue;
    const uint64_t middle_ns = first->time_ns + (until_ns - first->time_ns) / 2;
    KeySurvey middle = SurveyAt(
        history, std::ranges::upper_bound(first, end, middle_ns, {}, &RssMoment::time_ns)[-1],
        peak);
    middle.survey.set_time_ns(middle_ns);
    return middle;
  }
  return std::nullopt;
}

}  // namespace dowse::analysis
