// The tables by function: of time, and the call tree.
#include <algorithm>
#include <span>

#include "analysis/summaries/function_times.h"
#include "base/text.h"
#include "cli/render/page.h"

namespace dowse::cli {

using analysis::FunctionRow;

void AddFunctions(Page& page, const capture::Model& model, const analysis::Measurement& measurement,
                  const analysis::Sites& sites, bool with_callers) {
  std::vector<FunctionRow> functions = analysis::ByFunction(model, measurement, sites);
  const char* kind = TitleOf(measurement.metric);
  const bool has_unit =
      analysis::InfoOf(measurement.metric).unit != analysis::MetricInfo::Unit::kCount;
  const auto share = [&](const analysis::ValueWithError& figure) {
    return fmt::format("{:.1f}%", 100 * figure.value() / measurement.total.value());
  };
  const auto add = [&](const std::string& title, analysis::ValueWithError FunctionRow::*shown) {
    const bool by_self = shown == &FunctionRow::figure;
    Rows rows{{has_unit ? "time" : "count", "", "self", "total"}};
    for (const FunctionRow& row : First(functions, page.layout.rows)) {
      if ((row.*shown).value() < 0.5) break;
      rows.push_back({Amount((row.*shown).value(), measurement.metric),
                      ErrorBar(row.*shown, measurement.metric), share(row.figure), share(row.total),
                      Printable(row.place.function), FileAndLine(row.place)});
      if (by_self && row.caller)
        rows.push_back({"", "", "", "", "  " + Via(*row.caller), FileAndLine(*row.caller)});
    }
    if (rows.size() > 1) page.AddTable(title, rows, "rlrrff");
  };
  add(fmt::format("{} by function", kind), &FunctionRow::figure);
  if (!with_callers) return;
  std::erase_if(functions, [](const FunctionRow& row) {
    return row.total.value() < 1.01 * row.figure.value() || analysis::IsStartUpCode(row.place);
  });
  std::ranges::stable_sort(functions, std::greater(),
                           [](const FunctionRow& row) { return row.total.value(); });
  add(fmt::format("{} by caller", kind), &FunctionRow::total);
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
                    lead + Printable(row.place.function), FileAndLine(row.place)});
  }
  page.AddTable(
      fmt::format("{}, {}", TitleOf(measurement.metric),
                  page.layout.tree == analysis::Direction::kTopDown ? "from callers down to sites"
                                                                    : "from sites up to callers"),
      rows, "rlrff");
}

}  // namespace dowse::cli
