#include "analysis/selection/metric.h"

#include <algorithm>
#include <array>

namespace dowse::analysis {
namespace {

using capture::Model;
using capture::proto::Import;
using Counter = MetricInfo::Counter;
using Method = MetricInfo::Method;
using Source = MetricInfo::Source;
using Unit = MetricInfo::Unit;

template <bool (Import::*lacks)() const>
bool HasHeapUnless(const Model& model) {
  return !model.start.ignores_heap() && !(model.start.import().*lacks)();
}

bool HasMappings(const Model& model) {
  return !model.start.has_import() && !model.start.ignores_heap() && !model.start.ignores_malloc();
}

bool HasLocks(const Model& model) { return model.start.watches_locks(); }

constexpr const char* kNoLocks = "the capture has no waits for locks; record it with --locks";
constexpr const char* kNoHeap = "the capture was recorded with --no-heap";

}  // namespace

constexpr std::array<MetricInfo, static_cast<size_t>(Metric::kLast) + 1> kMetrics{{
    {.metric = Metric::kPeak,
     .name = "peak",
     .title = "Peak",
     .unit = Unit::kBytes,
     .source = Source::kHeap,
     .method = Method::kPeak,
     .counter = Counter::kLive,
     .is_recorded = HasHeapUnless<&Import::lacks_peak>,
     .if_unrecorded = kNoHeap,
     .is_option = true,
     .may_be_default = true,
     .pprof_type = "peak_space",
     .is_in_traces = true,
     .is_on_page = true,
     .page_title = "Peak heap"},
    {.metric = Metric::kLive,
     .name = "live",
     .title = "Live bytes",
     .unit = Unit::kBytes,
     .source = Source::kHeap,
     .method = Method::kLevel,
     .counter = Counter::kLive,
     .is_recorded = HasHeapUnless<&Import::lacks_live>,
     .if_unrecorded = kNoHeap,
     .is_option = true,
     .may_be_default = true,
     .pprof_type = "inuse_space",
     .is_in_traces = true,
     .is_on_page = true},
    {.metric = Metric::kAllocated,
     .name = "allocated",
     .title = "Allocated bytes",
     .unit = Unit::kBytes,
     .source = Source::kHeap,
     .method = Method::kSum,
     .counter = Counter::kAllocated,
     .is_recorded = HasHeapUnless<&Import::lacks_allocated>,
     .if_unrecorded = kNoHeap,
     .is_option = true,
     .may_be_default = true,
     .pprof_type = "alloc_space",
     .is_in_traces = true,
     .is_on_page = true},
    {.metric = Metric::kAllocations,
     .name = "allocations",
     .title = "Allocations",
     .unit = Unit::kCount,
     .source = Source::kHeap,
     .method = Method::kSum,
     .counter = Counter::kAllocations,
     .is_recorded = HasHeapUnless<&Import::lacks_allocations>,
     .if_unrecorded = kNoHeap,
     .is_option = true,
     .may_be_default = true,
     .pprof_type = "alloc_objects",
     .is_in_traces = true,
     .is_on_page = true},
    {.metric = Metric::kTemporary,
     .name = "temporary",
     .title = "Temporary allocations",
     .unit = Unit::kCount,
     .source = Source::kHeap,
     .method = Method::kSum,
     .counter = Counter::kTemporary,
     .is_recorded = HasHeapUnless<&Import::lacks_temporary>,
     .if_unrecorded = kNoHeap,
     .is_option = true,
     .pprof_type = "temporary_objects",
     .is_in_traces = true,
     .is_on_page = true,
     .hides_zero = true},
    {.metric = Metric::kCpu,
     .name = "cpu",
     .title = "CPU time",
     .unit = Unit::kNanoseconds,
     .source = Source::kTime,
     .method = Method::kSum,
     .counter = Counter::kCpu,
     .is_recorded = [](const Model& model) { return model.has_cpu_time(); },
     .if_unrecorded = "the capture has no cpu time; record it with --cpu",
     .is_option = true,
     .may_be_default = true,
     .remark = "summed over threads",
     .pprof_type = "cpu",
     .is_in_traces = true,
     .is_on_page = true},
    {.metric = Metric::kWall,
     .name = "wall",
     .title = "Wall time",
     .unit = Unit::kNanoseconds,
     .source = Source::kTime,
     .method = Method::kSum,
     .counter = Counter::kWall,
     .is_recorded = [](const Model& model) { return model.has_wall_time(); },
     .if_unrecorded = "the capture has no wall time; record it with --wall",
     .is_option = true,
     .may_be_default = true,
     .remark = "summed over threads",
     .pprof_type = "wall",
     .is_in_traces = true,
     .is_on_page = true},
    {.metric = Metric::kLockBlame,
     .name = "lock-blame",
     .title = "Lock blame",
     .unit = Unit::kNanoseconds,
     .source = Source::kTime,
     .method = Method::kSum,
     .counter = Counter::kLockBlame,
     .is_recorded = HasLocks,
     .if_unrecorded = kNoLocks,
     .is_option = true,
     .may_be_default = true,
     .remark = "that threads waited, charged to the holders",
     .pprof_type = "delay",
     .is_on_page = true},
    {.metric = Metric::kLockWait,
     .name = "lock-wait",
     .title = "Lock wait",
     .unit = Unit::kNanoseconds,
     .source = Source::kTime,
     .method = Method::kSum,
     .counter = Counter::kLockWait,
     .is_recorded = HasLocks,
     .if_unrecorded = kNoLocks,
     .is_option = true,
     .may_be_default = true,
     .remark = "the same, charged to the waiters",
     .pprof_type = "delay",
     .is_on_page = true},
    {.metric = Metric::kMapped,
     .name = "mapped",
     .title = "Mapped bytes",
     .unit = Unit::kBytes,
     .source = Source::kMappings,
     .method = Method::kLevel,
     .counter = Counter::kLive,
     .is_recorded = HasMappings,
     .if_unrecorded = kNoHeap,
     .is_option = true,
     .remark = "by the program itself; not part of the heap",
     .pprof_type = "mapped_space",
     .is_on_page = true,
     .hides_zero = true},
    {.metric = Metric::kHeld,
     .name = "held",
     .title = "Held bytes",
     .unit = Unit::kBytes,
     .source = Source::kHeap,
     .method = Method::kLevel,
     .counter = Counter::kLive,
     .is_recorded = [](const Model& model) { return model.start.has_snapshot(); },
     .if_unrecorded = "only a capture from `dowse snapshot` has the metric held",
     .is_option = true,
     .may_be_default = true,
     .pprof_type = "held_space",
     .is_on_page = true},
    {.metric = Metric::kLiveBlocks,
     .name = "live-blocks",
     .title = "Live blocks",
     .unit = Unit::kCount,
     .source = Source::kHeap,
     .method = Method::kLevel,
     .counter = Counter::kLiveBlocks,
     .is_recorded = HasHeapUnless<&Import::lacks_live>,
     .pprof_type = "inuse_objects",
     .is_in_traces = true},
    {.metric = Metric::kSamples,
     .name = "samples",
     .title = "Samples",
     .unit = Unit::kCount,
     .source = Source::kTime,
     .method = Method::kSum,
     .counter = Counter::kCpu,
     .is_recorded = [](const Model& /*model*/) { return false; },
     .pprof_type = "samples",
     .is_in_traces = true,
     .is_on_page = true},
}};

static constexpr bool HasRowsInOrder() {
  for (size_t row = 0; row < kMetrics.size(); ++row) {
    if (static_cast<size_t>(kMetrics[row].metric) != row) return false;
  }
  return true;
}
static_assert(HasRowsInOrder(), "each Metric needs a row, in the order of the enum");

std::optional<Metric> MetricNamed(std::string_view name) {
  const auto* found = std::ranges::find(kMetrics, name, &MetricInfo::name);
  return found != kMetrics.end() ? std::optional(found->metric) : std::nullopt;
}

std::string_view NameOf(Unit unit) {
  return std::array{"bytes", "count", "nanoseconds"}.at(IndexOf(unit));
}

std::string_view NameOf(Source source) {
  return std::array{"heap", "mappings", "time"}.at(IndexOf(source));
}

std::string_view NameOf(Method method) {
  return std::array{"peak", "level", "sum"}.at(IndexOf(method));
}

std::string_view NameOf(Counter counter) {
  return std::array{"live", "liveBlocks", "allocated", "allocations", "temporary",
                    "cpu",  "wall",       "lockWait",  "lockBlame"}
      .at(IndexOf(counter));
}

bool Holds(const Model& model, Metric metric) {
  // Numbers without a unit are whatever the user says, but an import has no mappings.
  if (model.start.import().has_no_unit())
    return !IsOfMappings(metric) && !IsOfLocks(metric) && metric != Metric::kHeld;
  return InfoOf(metric).is_recorded(model);
}

Metric DefaultMetric(const Model& model) {
  if (model.start.import().has_no_unit()) return Metric::kSamples;
  for (const MetricInfo& info : kMetrics) {
    if (info.may_be_default && Holds(model, info.metric)) return info.metric;
  }
  return Metric::kCpu;
}

}  // namespace dowse::analysis
