// The sections on kills, RSS and verdicts.
#include <algorithm>

#include "analysis/summaries/killed_processes.h"
#include "base/units.h"
#include "cli/render/charts.h"
#include "cli/render/page.h"

namespace dowse::cli {
namespace {

using analysis::Metric;

constexpr size_t kFewSites = 3;

std::string NameAndPid(const capture::proto::Process& facts) {
  return fmt::format(
      "{} (pid {})",
      facts.command().empty() ? "?" : Shortened(Printable(BaseName(facts.command(0))), 40),
      facts.pid());
}

void AddMappingRows(const analysis::ResidentSummary& summary, Rows& rows) {
  const auto bytes_in = [](const analysis::ResidentSplit& split, const analysis::Place& place) {
    const auto found = std::ranges::find_if(split.mappings, [&](const analysis::SiteRow& row) {
      return row.place.function == place.function && row.place.line == place.line;
    });
    return FormatBytes(found != split.mappings.end() ? found->figure.value() : 0);
  };
  for (const analysis::SiteRow& site : First(summary.peak.mappings, kFewSites)) {
    if (site.figure.value() < summary.peak.total / 100) break;
    const std::string via = site.caller ? " via " + Printable(site.caller->function) : "";
    rows.push_back({bytes_in(summary.peak, site.place), bytes_in(summary.end, site.place),
                    "  " + Printable(site.place.function) + via,
                    FileAndLine(site.caller.value_or(site.place))});
  }
}

}  // namespace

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
    page.AddTable(fmt::format("{} was killed by {}", NameAndPid(facts), CauseOfKill(facts)), rows,
                  "lrlff");
  }
}

std::string RemarkOn(const analysis::ResidentSummary& summary) {
  constexpr double kNotableBytes = 6 << 20;
  const analysis::ResidentSplit& peak = summary.peak;
  if (peak.total - peak.dowse < kNotableBytes ||
      peak.live_heap + peak.heap_error >= (peak.total - peak.dowse) / 2)
    return "";
  const analysis::ResidentPart largest = std::ranges::max(peak.parts, {}, [](const auto& part) {
    return part.key == std::string_view("live_heap") || part.key == std::string_view("dowse")
               ? 0
               : part.bytes;
  });
  return fmt::format(
      "The heap explains only {:.1f}% of the RSS of {}. The largest other part is {}, with {}.",
      100 * peak.HeapShare(), FormatBytes(peak.total), largest.title, FormatBytes(largest.bytes));
}

void AddResident(Page& page, const capture::Model& model, const analysis::ResidentSummary& summary,
                 bool names_process) {
  Rows rows{{"at " + FormatDuration(summary.peak.time_ns),
             summary.end.is_last ? "at the end" : "at " + FormatDuration(summary.end.time_ns)}};
  for (size_t i = 0; i < summary.peak.parts.size(); ++i) {
    const analysis::ResidentPart& part = summary.peak.parts[i];
    const double least = page.layout.is_brief && i != 0 ? summary.peak.total / 20 : 1;
    if (std::max(part.bytes, summary.end.parts[i].bytes) < least) continue;
    const double error = std::max(summary.peak.heap_error, summary.end.heap_error);
    rows.push_back({FormatBytes(part.bytes), FormatBytes(summary.end.parts[i].bytes), part.title,
                    i == 0 && error > 0 ? "± " + FormatBytes(error) : ""});
    if (part.key == std::string_view("mappings")) AddMappingRows(summary, rows);
  }
  const bool was_higher = summary.highest > 1.05 * summary.peak.total;
  rows.push_back({FormatBytes(summary.peak.total), FormatBytes(summary.end.total), "in all",
                  was_higher ? FormatBytes(summary.highest) + " between surveys" : ""});
  page.AddTable(
      fmt::format("RSS{} at its peak and {}",
                  names_process ? " of " + NameAndPid(model.processes[summary.process].facts) : "",
                  summary.end.is_last ? "at the end" : "when last surveyed"),
      rows, "rrff");
}

std::string EvidenceFor(const analysis::Finding& finding) {
  std::string text;
  const auto add = [&](const std::string& words) { text += (text.empty() ? "" : "; ") + words; };
  if (finding.lost_blocks > 0) {
    const std::string blocks =
        Counted(std::llround(std::min(finding.lost_blocks, 9e18)), "block", "blocks");
    if (finding.indirectly_lost + 0.5 > finding.lost.value() && finding.indirectly_lost > 0) {
      add("only lost blocks point to " + blocks);
    } else {
      add("nothing points to " + blocks +
          (finding.indirectly_lost > 0
               ? fmt::format(" ({} indirectly)", FormatBytes(finding.indirectly_lost))
               : ""));
    }
    if (finding.free_may_have_escaped) add("their frees may have escaped the hooks");
  }
  if (const auto& growth = finding.growth)
    add(fmt::format("+{}/s for {}{}", FormatBytes(finding.bytes_per_second),
                    FormatDuration(growth->span.length()),
                    growth->is_doubling ? ", in doubling steps" : ""));
  if (finding.is_past)
    add(fmt::format("in a recording that ended at {}", FormatDuration(finding.growth->span.to_ns)));
  if (const auto& miss = finding.near_miss; miss && finding.verdict == analysis::Verdict::kStable)
    add(miss->rise.value() < 2 * analysis::kErrorBars * miss->rise.Error()
            ? "it rose, but too few samples show how; record for longer, or with a narrower "
              "--interval"
            : fmt::format("it rose by {} until {}, but not steadily to the end",
                          FormatBytes(miss->rise.value()), FormatDuration(miss->span.to_ns)));
  if (finding.is_mapping) add("mapped address space, resident or not");
  return text;
}

std::string TitleFor(const analysis::Verdicts& verdicts) {
  const auto count = [&](analysis::Verdict verdict) {
    return std::ranges::count(verdicts.findings, verdict, &analysis::Finding::verdict);
  };
  std::string title = fmt::format("{} growing, {} stable",
                                  Counted(count(analysis::Verdict::kGrowing), "site", "sites"),
                                  count(analysis::Verdict::kStable));
  if (verdicts.lost)
    title = (verdicts.lost->value() > 0 ? FormatBytes(verdicts.lost->value()) + " lost; "
                                        : "Nothing found lost; ") +
            title;
  if (verdicts.suppressed_bytes > 0)
    title += fmt::format("; {} suppressed", FormatBytes(verdicts.suppressed_bytes));
  return title;
}

void AddVerdicts(Page& page, const analysis::Verdicts& verdicts) {
  Rows rows;
  size_t shown = 0;
  for (const analysis::Finding& finding : First(verdicts.findings, page.layout.rows)) {
    if (page.layout.is_brief && finding.verdict == analysis::Verdict::kStable) break;
    ++shown;
    rows.push_back({analysis::kVerdictNames.at(IndexOf(finding.verdict)),
                    FormatBytes(finding.bytes().value()), ErrorBar(finding.bytes(), Metric::kLive),
                    Sparkline(finding.shape)});
    DescribeSite(finding, rows);
    if (const std::string evidence = EvidenceFor(finding); !evidence.empty())
      rows.push_back({"  " + evidence});
  }
  page.text += fmt::format("\n{}\n", page.terminal.Bold(TitleFor(verdicts)));

  // The evidence runs under the site's name, across the columns.
  Rows table = rows;
  std::erase_if(table, [](const auto& row) { return row.size() == 1; });
  const std::vector<std::string> lines = LayOut(table, "lrllff", page.terminal.width());
  auto line = lines.begin();
  for (const auto& row : rows)
    page.text += (row.size() == 1 ? page.terminal.Dim("         " + row[0]) : *line++) + "\n";
  if (!page.layout.is_brief && shown < verdicts.findings.size())
    page.text += fmt::format("  ({} more; --top 0 shows all)\n", verdicts.findings.size() - shown);
}

}  // namespace dowse::cli
