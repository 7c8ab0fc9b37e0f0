#include "fleet/metrics.h"

#include <absl/strings/str_replace.h>

#include "base/text.h"
#include "process/mappings.h"
#include "process/threads.h"

namespace dowse::fleet {

std::string MetricsOf(Tracker& tracker, const Identity& identity, Pusher* pusher,
                      std::optional<int32_t> pid) {
  std::map<std::string, std::string> families;
  const auto add = [&](const std::string& name, const char* help, const std::string& labels,
                       auto value) {
    std::string& text = families[name];
    if (text.empty())
      text = fmt::format("# HELP {0} {1}\n# TYPE {0} {2}\n", name, help,
                         name.ends_with("_total") ? "counter" : "gauge");
    text += fmt::format("{}{} {}\n", name, labels, value);
  };
  const auto joined = [&] {
    std::string text;
    for (const auto& [name, lines] : families) text += lines;
    return text;
  };
  uint64_t count = 0;
  tracker.ForEach(std::nullopt, [&](const Source& source, const capture::Model& model,
                                    const ProcessTally& process) {
    ++count;
    if (pid && pid != process.facts.pid()) return;
    // Such a target has a pid label of its own.
    const std::string labels =
        fmt::format(R"({{service="{}"{}}})",
                    absl::StrReplaceAll(Printable(identity.ServiceOf(source)),
                                        {{"\\", "\\\\"}, {"\"", "\\\""}}),
                    pid ? "" : fmt::format(R"(,pid="{}")", process.facts.pid()));
    add("dowse_dropped_records_total", "Records that did not fit in a ring.", labels,
        process.facts.dropped_records());
    if (!process.HasHeap(model)) return;
    const capture::Counters& heap = process.total.heap;
    add("dowse_live_bytes", "Bytes allocated while recorded, and not freed.", labels,
        heap.live.value);
    add("dowse_allocated_bytes_total", "Bytes allocated.", labels, heap.allocated.value);
    add("dowse_allocations_total", "Calls of the allocator.", labels, heap.allocations.value);
  });
  if (pid) return joined();
  add("dowse_processes", "Processes being recorded.", "", count);
  add("process_cpu_seconds_total", "The daemon's own CPU time.", "",
      static_cast<double>(process::CpuNanosecondsOf(getpid()).value_or(0)) / 1e9);
  add("process_resident_memory_bytes", "The daemon's own RSS.", "",
      process::ResidentBytesOf(getpid()));
  if (pusher != nullptr) {
    const Spool::Counts counts = pusher->counts();
    add("dowse_unsent_dumps", "Dumps that wait on the disk.", "", counts.dumps);
    add("dowse_unsent_bytes", "Their size.", "", counts.bytes);
    add("dowse_discarded_dumps_total", "Dumps that were never sent.", "", counts.discarded);
  }
  return joined();
}

}  // namespace dowse::fleet
