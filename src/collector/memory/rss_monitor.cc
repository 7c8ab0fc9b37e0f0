#include "collector/memory/rss_monitor.h"

#include <algorithm>
#include <cmath>

#include "arch/pages.h"
#include "collector/common/clock.h"
#include "inspect/residency.h"
#include "process/facts.h"
#include "process/threads.h"

namespace dowse::collector {
namespace {

using inspect::Purpose;

constexpr uint64_t kMillisecond = 1'000'000;
constexpr uint64_t kMostRestOwed = 3000 * kMillisecond;
constexpr double kSmallProcessBytes = 16 << 20;
constexpr double kNotableChange = 0.03;

// The program's mmap calls wait during a survey. A recording that is left on should cost less
// still.
uint64_t RestPerSurvey(uint64_t now_ns) {
  return std::clamp<uint64_t>(now_ns / (40 * kMillisecond), 100, 300);
}

uint64_t WholeBytes(double bytes) { return static_cast<uint64_t>(std::clamp(bytes, 0.0, 9e18)); }

}  // namespace

bool RssMonitor::Look(SurveyTurns& turns) {
  const uint64_t now_ns = aggregator_.now_ns();
  if (now_ns < seen_.next_look_ns) return false;
  if (seen_.changed_ns == 0) seen_.changed_ns = now_ns;
  const process::Rss rss = process::RssOf(memory_.pid);
  Note(rss.bytes != 0 ? rss : process::RssOf(process::LiveThreadOf(memory_.pid)));
  // As with ticks, a longer recording needs less detail. A process that stays the same needs least.
  seen_.next_look_ns =
      now_ns + std::max(std::clamp(now_ns / 32, 5 * kMillisecond, 190 * kMillisecond),
                        std::min((now_ns - seen_.changed_ns) / 4, 5000 * kMillisecond));
  // One that has doubled need not wait its turn, nor one that outgrows all that had theirs. That is
  // rare, and the rest is made up for later.
  const auto bytes = static_cast<double>(seen_.bytes);
  const bool is_urgent = bytes > 2 * std::max(seen_.most_surveyed_bytes, kSmallProcessBytes) ||
                         (seen_.most_surveyed_bytes == 0 && bytes > 1.5 * turns.largest_bytes);
  if (now_ns + (is_urgent ? kMostRestOwed : 0) < turns.next_ns || !NeedsSurvey()) return false;
  const uint64_t start_ns = ThreadCpuNanoseconds();
  Survey(/*is_last=*/false);
  turns.largest_bytes = std::max(turns.largest_bytes, bytes);
  turns.next_ns =
      std::max(turns.next_ns, now_ns) + RestPerSurvey(now_ns) * (ThreadCpuNanoseconds() - start_ns);
  return true;
}

void RssMonitor::Note(process::Rss rss) {
  const uint64_t bytes = rss.bytes;
  const double heap_bytes = memory_.heap.live_bytes;
  // A heap that fills its allocator's slack does not move RSS.
  const bool heap_has_moved =
      std::abs(heap_bytes - seen_.heap_bytes) > kNotableChange / 2 * static_cast<double>(bytes);
  if (bytes == 0 || (std::exchange(seen_.bytes, bytes) == bytes && !heap_has_moved)) return;
  seen_.heap_bytes = heap_bytes;
  capture::proto::Resident& row = *update_.add_residents();
  row.set_process(IndexOf(memory_.heap.process));
  row.set_time_ns(seen_.changed_ns = aggregator_.now_ns());
  row.set_bytes(bytes);
  row.set_files_and_shared(rss.files_and_shared);
  row.set_recorded_heap(WholeBytes(heap_bytes));
  row.set_recorded_mappings(WholeBytes(memory_.mappings.own_bytes()));
}

bool RssMonitor::NeedsSurvey() const {
  // An early survey of a tiny process would use up the time that a later one needs.
  constexpr uint64_t kLeastBytes = 8 << 20;
  const uint64_t now_ns = aggregator_.now_ns();
  const auto bytes = static_cast<double>(seen_.bytes);
  if (ignores_heap_ || (seen_.bytes < kLeastBytes && now_ns < 500 * kMillisecond)) return false;
  if (bytes > (1 + kNotableChange) * seen_.most_surveyed_bytes) return true;
  const double change = std::max(std::abs(bytes - seen_.surveyed_bytes),
                                 std::abs(memory_.heap.live_bytes - seen_.surveyed_heap_bytes));
  return change > kNotableChange * bytes &&
         now_ns > seen_.surveyed_ns + std::min(now_ns / 8, 2000 * kMillisecond);
}

// Pages of a large block that were never written are not part of RSS.
double RssMonitor::UntouchedBytes(const inspect::Target& target) const {
  constexpr uint64_t kLargestCounted = uint64_t{64} << 30U;
  double untouched = 0;
  std::vector<inspect::Range> runs;
  memory_.heap.blocks.ForEachRegion([&](uint64_t region, const auto& blocks) {
    const auto spans_pages = [](const Block& block) {
      return block.size.bytes() >= 2 * kPageBytes;
    };
    const auto end_of = [&](const Block& block) {
      return region + block.offset + std::min(block.size.bytes(), kLargestCounted);
    };
    uint64_t end = region;
    for (const Block& block : blocks) end = spans_pages(block) ? std::max(end, end_of(block)) : end;
    runs.clear();
    target.pages.ForEachRun(region, end, process::PageMap::Wanted::kResident,
                            [&](uint64_t from, uint64_t to) {
                              runs.push_back({from, to});
                            });
    for (const Block& block : blocks) {
      if (end == region) return;
      if (!spans_pages(block)) continue;
      const uint64_t start = region + block.offset;
      uint64_t touched = 0;
      for (auto run = std::ranges::upper_bound(runs, start, {}, &inspect::Range::end);
           run != runs.end() && run->start < end_of(block); ++run)
        touched += std::min(run->end, end_of(block)) - std::max(run->start, start);
      untouched += WeightOf(block.size).bytes.value *
                   (1 - static_cast<double>(touched) / static_cast<double>(block.size.bytes()));
    }
  });
  return untouched;
}

void RssMonitor::Survey(bool is_last) {
  if (ignores_heap_) return;
  const inspect::Target target(process::LiveThreadOf(memory_.pid));
  seen_.surveyed_ns = aggregator_.now_ns();
  seen_.surveyed_bytes = static_cast<double>(seen_.bytes);
  seen_.surveyed_heap_bytes = memory_.heap.live_bytes;
  seen_.most_surveyed_bytes = std::max(seen_.most_surveyed_bytes, seen_.surveyed_bytes);
  if (!target.memory.is_open()) return;
  const inspect::Layout layout = inspect::ReadLayout(target, memory_.Summarise());
  auto [parts, shared, own_mappings, mapped_files] = inspect::ResidencyOf(target, layout);
  const double live = memory_.heap.live_bytes - UntouchedBytes(target);
  const process::StatusFile status(target.tid);
  // A process that ends meanwhile leaves only half a picture.
  if (!layout.has_ring || status.Number("VmRSS") == 0) return;

  capture::proto::Survey& survey = *update_.add_surveys();
  survey.set_process(IndexOf(memory_.heap.process));
  survey.set_time_ns(seen_.surveyed_ns);
  survey.set_is_last(is_last);
  survey.set_highest(status.Number("VmHWM") << 10U);
  survey.set_allocator(parts[Purpose::kAllocator]);
  survey.set_live_heap(
      static_cast<uint64_t>(std::clamp(live, 0.0, static_cast<double>(survey.allocator()))));
  survey.set_stacks(parts[Purpose::kStack]);
  survey.set_files(parts[Purpose::kFile]);
  survey.set_static_data(parts[Purpose::kStaticData]);
  survey.set_dowse(parts[Purpose::kDowse]);
  survey.set_rest(parts[Purpose::kUnknown]);
  survey.set_shared(shared);
  survey.set_mapped_files(mapped_files);
  survey.set_recorded_heap(WholeBytes(memory_.heap.live_bytes));
  survey.set_recorded_mappings(WholeBytes(memory_.mappings.own_bytes()));
  for (const auto& [cell, mapping] : own_mappings) {
    survey.add_mapping_cells(cell);
    survey.add_mapping_bytes(mapping.bytes);
    survey.add_mapping_shared(mapping.shared);
  }
  Note({status.Number("VmRSS") << 10U, (status.Number("RssFile") + status.Number("RssShmem"))
                                           << 10U});
}

}  // namespace dowse::collector
