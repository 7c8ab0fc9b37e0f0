// dowse report
#include "analysis/summaries/event_summary.h"
#include "base/files.h"
#include "cli/arguments.h"
#include "cli/commands.h"
#include "cli/messages.h"
#include "cli/render/json.h"
#include "cli/render/reports.h"

namespace dowse::cli {

Status Report(const ReportArguments& arguments) { return ReportFrom(arguments, arguments.file); }

Status ReportFrom(const ReportArguments& arguments, const std::string& copy_of_file) {
  using analysis::Grouping;
  capture::Model model;
  SelectionArguments selection = arguments.selection;
  if (arguments.by == "lock" && !selection.metric) selection.metric = "lock-wait";
  const auto profile = ReadProfile(
      copy_of_file, selection,
      arguments.histograms ? capture::Detail::kEveryTick : capture::Detail::kTotals, model);
  DOWSE_TRY(profile.status());
  if (arguments.extract) {
    const auto bytes = analysis::ExtractFile(profile->scope, *arguments.extract);
    DOWSE_TRY(bytes.status());
    if (isatty(STDOUT_FILENO) != 0)
      return Error("an embedded file may hold anything; send it to a file or a pipe");
    return Print(*bytes);
  }
  ReportLayout layout{.file = arguments.file,
                      .selection = OptionsFor(arguments.selection),
                      .has_histograms = arguments.histograms,
                      .lists_events = arguments.events};
  for (size_t i = 0; i < analysis::kGroupingNames.size(); ++i) {
    if (arguments.by == analysis::kGroupingNames[i]) layout.grouping = static_cast<Grouping>(i);
  }
  if (layout.grouping == Grouping::kType && !model.start.has_snapshot())
    return Error("only a capture from `dowse snapshot` has types");
  if (layout.grouping == Grouping::kLock && !analysis::IsOfLocks(profile->measurement.metric))
    return Error("--by lock goes with the metrics lock-wait and lock-blame");
  layout.rows = RowsFor(arguments.top, arguments.json);
  if (arguments.tree)
    layout.tree = arguments.tree == "bottom-up" ? analysis::Direction::kBottomUp
                                                : analysis::Direction::kTopDown;
  layout.least_share = arguments.least_percent / 100;
  return Print(arguments.json ? Dump(JsonReport(*profile, layout))
                              : TextReport(*profile, layout, Terminal(STDOUT_FILENO)));
}

}  // namespace dowse::cli
