#include "collector/memory/footprint_monitor.h"

#include <algorithm>
#include <utility>

#include "inspect/residency.h"
#include "process/mappings.h"
#include "process/threads.h"

namespace dowse::collector {

bool FootprintMonitor::IsDue(uint64_t resident_bytes, uint64_t now_ns) const {
  constexpr uint64_t kLeastResidentBytes = 32 << 20;
  constexpr uint64_t kSecond = 1'000'000'000;
  if (now_ns < rest_until_ns_ || resident_bytes < kLeastResidentBytes) return false;
  // Writing to inherited pages raises PSS, and leaves RSS as it is.
  return resident_bytes > most_resident_bytes_ + most_resident_bytes_ / 32 ||
         now_ns > footprint_.time_ns() + std::clamp(now_ns / 8, kSecond / 4, 600 * kSecond);
}

void FootprintMonitor::Look(std::span<const Process> processes, const Clock& clock,
                            capture::proto::Update& update) {
  constexpr uint64_t kLongestTurn = 10'000'000;
  constexpr uint64_t kRestPerFootprint = 100;
  const uint64_t start_ns = clock.Now();
  if (waiting_.empty()) {
    uint64_t resident_bytes = 0;
    for (const Process& process : processes) resident_bytes += process.resident_bytes;
    if (processes.size() < 2 || !IsDue(resident_bytes, start_ns)) return;
    uint64_t cpu_ns = 0;
    for (const Process& process : processes)
      cpu_ns += process::CpuNanosecondsOf(process.pid).value_or(0);
    const bool has_grown = resident_bytes > most_resident_bytes_;
    most_resident_bytes_ = std::max(most_resident_bytes_, resident_bytes);
    // Processes that have not run have written to no page.
    if (std::exchange(cpu_ns_, cpu_ns) == cpu_ns && !has_grown)
      return footprint_.set_time_ns(start_ns);
    for (const Process& process : processes) waiting_.push_back(process.pid);
    measured_.clear();
    footprint_.Clear();
    footprint_.set_time_ns(start_ns);
    work_ns_ = 0;
  }
  const uint64_t start_cpu_ns = ThreadCpuNanoseconds();
  for (; !waiting_.empty() && clock.Now() < start_ns + kLongestTurn; waiting_.pop_back()) {
    const pid_t pid = waiting_.back();
    if (std::ranges::find(processes, pid, &Process::pid) == processes.end()) continue;
    const uint64_t proportional = inspect::ProportionalBytesOf(pid);
    if (proportional == 0) continue;
    footprint_.set_processes(footprint_.processes() + 1);
    footprint_.set_proportional(footprint_.proportional() + proportional);
    measured_.push_back({pid, process::ResidentBytesOf(pid)});
    footprint_.set_resident(footprint_.resident() + measured_.back().resident_bytes);
  }
  work_ns_ += ThreadCpuNanoseconds() - start_cpu_ns;
  if (!waiting_.empty()) return;
  rest_until_ns_ = footprint_.time_ns() + kRestPerFootprint * work_ns_;
  // One that has gone meanwhile has passed its share of pages on to those that were read after it.
  uint64_t gone_bytes = 0;
  for (const auto& [pid, bytes] : measured_)
    gone_bytes +=
        bytes == 0 ? footprint_.resident() : bytes - std::min(bytes, process::ResidentBytesOf(pid));
  if (gone_bytes <= footprint_.proportional() / 20) *update.add_footprints() = footprint_;
}

}  // namespace dowse::collector
