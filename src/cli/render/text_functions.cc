// The tables by function: of time, and the call tree.
#include <algorithm>
#include <span>

#include "analysis/summaries/function_times.h"
#include "base/text.h"
#include "cli/render/page.h"

namespace dowse::cli {

namespace {

using analysis::FunctionRow;

void AddRows(Page& page, const analysis::Measurement& measurement,
             const std::vector<FunctionRow>& functions, bool by_self) {
  const bool has_unit =
      analysis::InfoOf(measurement.metric).unit != analysis::MetricInfo::Unit::kCount;
  const auto share = [&](const analysis::ValueWithError& figure) {
    return fmt::format("{:.1f}%", 100 * figure.value() / measurement.total.value());
  };
  Rows rows{{has_unit ? "time" : "count", "", "self", "total"}};
  for (const FunctionRow& row : First(functions, page.layout.rows)) {
    const analysis::ValueWithError& shown = by_self ? row.figure : row.total;
    if (shown.value() < 0.5) break;
    if (rows.size() > 1 && IsNoise(shown, measurement.total.value(), page.layout)) continue;
    rows.push_back({Amount(shown.value(), measurement.metric), ErrorBar(shown, measurement.metric),
                    share(row.figure), share(row.total), FunctionOf(row.place),
                    FileAndLine(row.place)});
    if (by_self && row.caller)
      rows.push_back({"", "", "", "", "  " + Via(*row.caller), FileAndLine(*row.caller)});
  }
  if (rows.size() > 1)
    page.AddTable(
        fmt::format("{} by {}", TitleOf(measurement.metric), by_self ? "function" : "caller"), rows,
        "rlrrnf");
}

}  // namespace

void AddFunctions(Page& page, const capture::Model& model, const analysis::Measurement& measurement,
                  const analysis::Sites& sites) {
  AddRows(page, measurement, analysis::ByFunction(model, measurement, sites), /*by_self=*/true);
}

void AddCallers(Page& page, const capture::Model& model, const analysis::Measurement& measurement,
                const analysis::Sites& sites) {
  std::vector<FunctionRow> functions = analysis::ByFunction(model, measurement, sites);
  std::erase_if(functions, [](const FunctionRow& row) {
    return row.total.value() < 1.01 * row.figure.value() || analysis::IsStartUpCode(row.place) ||
           analysis::IsStandardCode(row.place);
  });
  std::ranges::stable_sort(functions, std::greater(),
                           [](const FunctionRow& row) { return row.total.value(); });
  AddRows(page, measurement, functions, /*by_self=*/false);
}

void AddTree(Page& page, const analysis::Profile& profile) {
  constexpr size_t kDeepestIndent = 24;
  const analysis::Measurement& measurement = profile.measurement;
  Rows rows;
  std::vector<size_t> indents;  // By depth. A chain without branches keeps its indent.
  for (const analysis::TreeRow& row :
       analysis::CallTreeOf(profile, *page.layout.tree, page.layout.least_share)) {
    indents.resize(row.depth);
    indents.push_back((row.depth != 0 ? indents.back() : 0) + (row.is_only_child ? 0 : 1));
    std::string lead(2 * std::min(indents.back(), kDeepestIndent), ' ');
    if (!row.is_only_child) lead.replace(lead.size() - 2, 1, "+");
    rows.push_back({Amount(row.figure.value(), measurement.metric),
                    ErrorBar(row.figure, measurement.metric),
                    fmt::format("{:.1f}%", 100 * row.figure.value() / measurement.total.value()),
                    lead + FunctionOf(row.place), FileAndLine(row.place)});
  }
  page.AddTable(
      fmt::format("{}, {}", TitleOf(measurement.metric),
                  page.layout.tree == analysis::Direction::kTopDown ? "from callers down to sites"
                                                                    : "from sites up to callers"),
      rows, "rlrnf");
}

}  // namespace dowse::cli
