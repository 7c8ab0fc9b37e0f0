// The section on processes that SIGKILL ended.
#include "analysis/summaries/killed_processes.h"
#include "analysis/warnings/affected_processes.h"
#include "base/units.h"
#include "cli/render/page.h"

namespace dowse::cli {

using analysis::Metric;

std::string CauseOfKill(const capture::proto::Process& facts) {
  if (facts.oom() == capture::proto::OOM_UNKNOWN)
    return "SIGKILL; no cgroup counter could tell who sent it";
  if (facts.oom() != capture::proto::OOM_COUNTED)
    return "SIGKILL; its cgroup's counters do not blame a lack of memory";
  if (facts.memory_limit() == 0) return "the OOM killer, as its cgroup counted";
  return fmt::format("the OOM killer, as its cgroup counted; the limit there is {}",
                     FormatBytes(static_cast<double>(facts.memory_limit())));
}

void AddKills(Page& page, const analysis::Scope& scope) {
  constexpr size_t kFewSites = 3;
  for (const analysis::Kill& kill : analysis::NotableKills(scope)) {
    const capture::proto::Process& facts = scope.model().processes[kill.process].facts;
    Rows rows;
    if (kill.resident_bytes)
      rows.push_back({"held", FormatBytes(static_cast<double>(*kill.resident_bytes)), "",
                      "of RSS, when last seen"});
    for (const analysis::LastMoments& memory : kill.memories) {
      rows.push_back({"held", FormatBytes(memory.held.value()),
                      ErrorBar(memory.held, memory.metric),
                      memory.metric == Metric::kLive ? "of heap, most of it in"
                                                     : "of its own mappings, most of it in"});
      for (const analysis::SiteRow& site : First(memory.holders, kFewSites)) {
        rows.push_back(
            {"", FormatBytes(site.figure.value()), ErrorBar(site.figure, memory.metric)});
        DescribeSite(site, rows);
      }
    }
    const size_t held_rows = rows.size();
    const std::string window = "growing in its last " + FormatDuration(kill.window_ns);
    for (const analysis::LastMoments& memory : kill.memories) {
      for (const analysis::SiteDifference& site : First(memory.risers, kFewSites)) {
        if (rows.size() == held_rows) rows.push_back({"then", "", "", window});
        rows.push_back({"", SignedAmount(site.change(), memory.metric),
                        ErrorBar({{site.change()}, 0, site.Error()}, memory.metric)});
        DescribeSite(site, rows);
      }
    }
    if (rows.size() == held_rows) rows.push_back({"then", "", "", "nothing was " + window});
    page.AddTable(
        fmt::format("{} was killed by {}", analysis::NameAndPid(facts), CauseOfKill(facts)), rows,
        "lrlnf");
  }
}

}  // namespace dowse::cli
