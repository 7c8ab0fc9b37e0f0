// The section on where the RSS went.
#include <algorithm>

#include "analysis/warnings/affected_processes.h"
#include "base/units.h"
#include "cli/render/page.h"

namespace dowse::cli {
namespace {

using analysis::ResidentSplit;
using Splits = std::vector<const ResidentSplit*>;

template <typename Bytes>
std::vector<std::string>& AddAmounts(Rows& rows, const Splits& splits, Bytes bytes_in) {
  std::vector<std::string>& row = rows.emplace_back();
  for (const ResidentSplit* split : splits) row.push_back(FormatBytes(bytes_in(*split)));
  return row;
}

void AddMappingRows(const Splits& splits, Rows& rows) {
  constexpr size_t kFewSites = 3;
  for (const analysis::SiteRow& site : First(splits[0]->mappings, kFewSites)) {
    if (site.figure.value() < splits[0]->total / 100) break;
    std::vector<std::string>& row = AddAmounts(rows, splits, [&](const ResidentSplit& split) {
      const auto found = std::ranges::find_if(split.mappings, [&](const analysis::SiteRow& other) {
        return other.place.function == site.place.function && other.place.line == site.place.line;
      });
      return found != split.mappings.end() ? found->figure.value() : 0;
    });
    row.push_back("  " + FunctionOf(site.place) + (site.caller ? ", " + Via(*site.caller) : ""));
    row.push_back(FileAndLine(site.caller ? *site.caller : site.place));
  }
}

}  // namespace

std::string RemarkOn(const analysis::ResidentSummary& summary) {
  const ResidentSplit& split = summary.later ? *summary.later : summary.peak;
  // A survey well below the peak says little of it.
  if (!split.HasLittleHeap() || (!summary.later && split.total < summary.highest / 2)) return "";
  const analysis::ResidentPart largest = std::ranges::max(split.parts, {}, [](const auto& part) {
    return part.key == std::string_view("live_heap") || part.key == std::string_view("dowse")
               ? 0
               : part.bytes;
  });
  return fmt::format(
      "{} recorded heap explains only {:.1f}% of the program's RSS of {}. The largest other part "
      "is {}, "
      "with {}.",
      summary.later ? fmt::format("At {}, after its peak, the", FormatDuration(split.time_ns))
                    : "The",
      100 * split.HeapShare(), FormatBytes(split.total - split.dowse), largest.title,
      FormatBytes(largest.bytes));
}

void AddResident(Page& page, const capture::Model& model, const analysis::ResidentSummary& summary,
                 bool names_process) {
  Splits splits{&summary.peak, &summary.end};
  if (summary.later && summary.later->time_ns != summary.end.time_ns)
    splits.insert(splits.begin() + 1, &*summary.later);
  Rows rows(1);
  double error = 0;
  for (const ResidentSplit* split : splits) {
    rows[0].push_back(split == &summary.end && split->is_last
                          ? "at the end"
                          : "at " + FormatDuration(split->time_ns));
    error = std::max(error, split->heap_error);
  }
  std::vector<size_t> small_parts;
  for (size_t i = 0; i < summary.peak.parts.size(); ++i) {
    const analysis::ResidentPart& part = summary.peak.parts[i];
    const auto bytes_in = [&](const ResidentSplit& split) { return split.parts[i].bytes; };
    const double least = page.layout.is_brief && i != 0 ? summary.peak.total / 20 : 1;
    if (std::ranges::none_of(splits,
                             [&](const auto* split) { return bytes_in(*split) >= least; })) {
      small_parts.push_back(i);
      continue;
    }
    std::vector<std::string>& row = AddAmounts(rows, splits, bytes_in);
    row.emplace_back(part.title);
    if (i == 0 && error > 0) row.push_back("± " + FormatBytes(error));
    if (part.key == std::string_view("rest") && summary.peak.unexplained > part.bytes / 2)
      row.emplace_back("mostly what came between surveys");
    if (part.key == std::string_view("mappings")) AddMappingRows(splits, rows);
  }
  const auto small_in = [&](const ResidentSplit& split) {
    double bytes = 0;
    for (const size_t part : small_parts) bytes += split.parts[part].bytes;
    return bytes;
  };
  if (small_in(summary.peak) >= 1) AddAmounts(rows, splits, small_in).emplace_back("smaller parts");
  std::vector<std::string>& row =
      AddAmounts(rows, splits, [](const ResidentSplit& split) { return split.total; });
  row.emplace_back("in all");
  const bool was_higher = summary.highest > 1.05 * summary.peak.total;
  if (was_higher) row.push_back(FormatBytes(summary.highest) + " between surveys");
  page.AddTable(
      fmt::format("RSS{} {} its peak{} and {}",
                  names_process
                      ? " of " + analysis::NameAndPid(model.processes[summary.process].facts)
                      : "",
                  was_higher ? "near" : "at", summary.peak.is_derived ? " (estimated)" : "",
                  summary.end.is_last ? "at the end" : "when last surveyed"),
      rows, std::string(splits.size(), 'r') + "nf");
}

}  // namespace dowse::cli
