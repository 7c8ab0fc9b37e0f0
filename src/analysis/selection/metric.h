// The metrics, and all that readers, renderers, exporters and the page need to know of each.
//
// To add one, name it in `Metric` and give it a row in metric.cc. If no `Counter` holds its numbers
// yet, measurement/measure.cc and web/src/measure.ts must also learn to read them.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string_view>

#include "capture/model.h"

namespace dowse::analysis {

// In the order in which they are listed to users.
enum class Metric : uint8_t {
  kPeak,
  kLive,
  kAllocated,
  kAllocations,
  kTemporary,
  kCpu,
  kWall,
  kLockBlame,
  kLockWait,
  kMapped,
  kHeld,
  kLiveBlocks,
  kSamples,  // Imported numbers without a unit.
  kLast = kSamples
};

struct MetricInfo {
  enum class Unit : uint8_t { kBytes, kCount, kNanoseconds };

  // Which cells have it. Time is charged to the innermost function, and memory to the site.
  enum class Source : uint8_t { kHeap, kMappings, kTime };

  // How a span of time turns into one number: its highest level, its last level, or its sum.
  enum class Method : uint8_t { kPeak, kLevel, kSum };

  // Which of a cell's numbers it reads.
  enum class Counter : uint8_t {
    kLive,
    kLiveBlocks,
    kAllocated,
    kAllocations,
    kTemporary,
    kCpu,
    kWall,
    kLockWait,
    kLockBlame
  };

  Metric metric;
  std::string_view name;  // For --metric, and in JSON.
  const char* title;
  Unit unit;
  Source source;
  Method method;
  Counter counter;

  // Whether the capture has such numbers, given that its numbers have units at all.
  bool (*is_recorded)(const capture::Model& model);
  const char* if_unrecorded = "";  // The error for a user who asks for it all the same.

  bool is_option = false;       // --metric takes it.
  bool may_be_default = false;  // The first such metric that a capture holds is the default.
  const char* remark = "";      // Beside its total in a report, unless it is of the heap.

  const char* pprof_type;
  bool is_in_traces = false;  // Perfetto's and Sysprof's files have a place for it.

  bool is_on_page = false;
  const char* page_title = title;
  bool hides_zero = false;  // The page has no card for a total of zero.
};

extern const std::array<MetricInfo, static_cast<size_t>(Metric::kLast) + 1> kMetrics;

inline const MetricInfo& InfoOf(Metric metric) { return kMetrics[IndexOf(metric)]; }
std::optional<Metric> MetricNamed(std::string_view name);

std::string_view NameOf(MetricInfo::Unit unit);
std::string_view NameOf(MetricInfo::Source source);
std::string_view NameOf(MetricInfo::Method method);
std::string_view NameOf(MetricInfo::Counter counter);

inline std::string_view NameOf(Metric metric) { return InfoOf(metric).name; }
inline std::string_view UnitOf(Metric metric) { return NameOf(InfoOf(metric).unit); }
inline bool CountsBytes(Metric metric) { return InfoOf(metric).unit == MetricInfo::Unit::kBytes; }
inline bool IsTime(Metric metric) { return InfoOf(metric).source == MetricInfo::Source::kTime; }
inline bool IsOfLocks(Metric metric) {
  return metric == Metric::kLockWait || metric == Metric::kLockBlame;
}
inline bool IsOfMappings(Metric metric) {
  return InfoOf(metric).source == MetricInfo::Source::kMappings;
}

// Whether it belongs to a moment, and not to a span.
inline bool IsLevel(Metric metric) { return InfoOf(metric).method == MetricInfo::Method::kLevel; }

// Whether the capture was made to hold the metric. A process may still have hidden it.
bool Holds(const capture::Model& model, Metric metric);

Metric DefaultMetric(const capture::Model& model);

}  // namespace dowse::analysis
