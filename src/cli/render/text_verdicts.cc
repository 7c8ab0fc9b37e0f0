// The section on what is lost or growing.
#include <absl/strings/str_join.h>

#include <algorithm>

#include "base/units.h"
#include "cli/render/charts.h"
#include "cli/render/page.h"

namespace dowse::cli {
namespace {

using analysis::Metric;

std::string Blocks(double count) {
  return Counted(std::llround(std::min(count, 9e18)), "block", "blocks");
}

std::string EvidenceOfLoss(const analysis::Finding& finding) {
  std::string text =
      finding.indirectly_lost + 0.5 > finding.lost.value() && finding.indirectly_lost > 0
          ? "only lost blocks point to " + Blocks(finding.lost_blocks)
          : "nothing points to " + Blocks(finding.lost_blocks);
  if (finding.indirectly_lost > 0 && finding.indirectly_lost + 0.5 <= finding.lost.value())
    text += fmt::format(" ({} indirectly)", FormatBytes(finding.indirectly_lost));
  if (finding.lost.value() < 0.5) text += " of no bytes, which still take room";
  if (finding.losing_processes > 1)
    text += fmt::format(", summed over {} processes", finding.losing_processes);
  return finding.free_may_have_escaped ? text + "; their frees may have escaped the hooks" : text;
}

std::string EvidenceOfDoubt(const analysis::Finding& finding, const analysis::Doubt& doubt) {
  switch (doubt.kind) {
    case analysis::Doubt::Kind::kFewSamples:
      return fmt::format("{}too few samples to judge; record {}with --interval {}",
                         finding.IsSuspect() ? "it rose, but there are " : "",
                         doubt.better_length_ns < 3'600'000'000'000
                             ? fmt::format("for {}, or ", FormatDuration(doubt.better_length_ns))
                             : "",
                         doubt.better_interval >= 1024
                             ? fmt::format("{:.0f}K", doubt.better_interval / 1024)
                             : fmt::format("{:.0f}", std::max(doubt.better_interval, 1.0)));
    case analysis::Doubt::Kind::kOldMemory:
      return "its rise may only replace memory from before the recording; record for longer, or "
             "from "
             "the process's start";
    case analysis::Doubt::Kind::kEscapedFrees:
      return fmt::format("nothing points to {}, but their frees may have escaped the hooks",
                         Blocks(finding.unreached_blocks));
  }
  return "";
}

}  // namespace

std::string EvidenceFor(const analysis::Finding& finding) {
  std::vector<std::string> parts;
  if (finding.lost_blocks > 0) parts.push_back(EvidenceOfLoss(finding));
  if (const auto& growth = finding.growth) {
    parts.push_back(fmt::format("+{}/s for {}{}", FormatBytes(finding.bytes_per_second),
                                FormatDuration(growth->span.length()),
                                growth->is_doubling ? ", in doubling steps" : ""));
    if (finding.is_past)
      parts.push_back(
          fmt::format("in a recording that ended at {}", FormatDuration(growth->span.to_ns)));
  }
  if (!finding.holder.empty() && finding.verdict == analysis::Verdict::kGrowing) {
    const std::string holder = Printable(finding.holder);
    const size_t remark =
        holder.starts_with('[') ? holder.size() : std::min(holder.rfind(" ("), holder.size());
    parts.push_back(fmt::format("held by `{}`{}", holder.substr(0, remark),
                                holder.ends_with(" (global)") ? "" : holder.substr(remark)));
  }
  if (finding.doubt) parts.push_back(EvidenceOfDoubt(finding, *finding.doubt));
  if (finding.replaced.value >= finding.held.value() / 20 && finding.replaced.value > 0)
    parts.push_back(fmt::format("{}{} took the place of memory from before the attach",
                                finding.verdict == analysis::Verdict::kGrowing ? "another " : "",
                                FormatBytes(finding.replaced.value)));
  if (const auto& miss = finding.near_miss; miss && finding.verdict == analysis::Verdict::kStable)
    parts.push_back(fmt::format("it rose by {} until {}, but not steadily to the end",
                                FormatBytes(miss->rise.value()), FormatDuration(miss->span.to_ns)));
  if (finding.is_mapping)
    parts.emplace_back(finding.is_address_space ? "mapped address space, resident or not"
                                                : "the resident part of its own mappings");
  return absl::StrJoin(parts, "; ");
}

std::string TitleFor(const analysis::Verdicts& verdicts) {
  const auto count = [&](analysis::Verdict verdict) {
    return std::ranges::count(verdicts.findings, verdict, &analysis::Finding::verdict);
  };
  const auto unsure = count(analysis::Verdict::kUnsure);
  std::string title = fmt::format(
      "{} growing, {}{} stable", Counted(count(analysis::Verdict::kGrowing), "site", "sites"),
      unsure != 0 ? fmt::format("{} unsure, ", unsure) : "", count(analysis::Verdict::kStable));
  if (verdicts.lost_blocks > 0) {
    const double bytes = verdicts.lost.value_or(analysis::ValueWithError{}).value();
    title = fmt::format(
        "{} lost; {}",
        bytes >= verdicts.lost_blocks ? FormatBytes(bytes) : Blocks(verdicts.lost_blocks), title);
  } else if (verdicts.lost &&
             std::ranges::none_of(verdicts.findings, &analysis::Finding::unreached_blocks)) {
    title = "Nothing found lost; " + title;
  }
  if (verdicts.suppressed_bytes > 0)
    title += fmt::format("; {} suppressed", FormatBytes(verdicts.suppressed_bytes));
  return title;
}

void AddVerdicts(Page& page, const analysis::Verdicts& verdicts) {
  Rows rows;
  size_t shown = 0;
  for (const analysis::Finding& finding : First(verdicts.findings, page.layout.rows)) {
    if (page.layout.is_brief && !finding.IsSuspect()) break;
    ++shown;
    rows.push_back({analysis::kVerdictNames.at(IndexOf(finding.verdict)),
                    FormatBytes(finding.bytes().value()), ErrorBar(finding.bytes(), Metric::kLive),
                    Sparkline(finding.shape)});
    DescribeSite(finding, rows);
    if (const std::string evidence = EvidenceFor(finding); !evidence.empty())
      rows.push_back({evidence});
  }
  page.text += fmt::format("\n{}\n", page.terminal.Bold(TitleFor(verdicts)));

  // The evidence runs under the site's name, across the columns.
  Rows table = rows;
  std::erase_if(table, [](const auto& row) { return row.size() == 1; });
  const std::vector<std::string> lines = LayOut(table, "lrllnf", page.terminal.width());
  auto line = lines.begin();
  for (const auto& row : rows)
    page.text +=
        (row.size() == 1
             ? page.terminal.Dim(std::string(11, ' ') + page.terminal.Wrapped(row[0], 10, 11))
             : *line++) +
        "\n";
  if (!page.layout.is_brief && shown < verdicts.findings.size())
    page.text += fmt::format("  ({} more; --top 0 shows all)\n", verdicts.findings.size() - shown);
}

}  // namespace dowse::cli
