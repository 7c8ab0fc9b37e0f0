// dowse leaks
#include "cli/arguments.h"
#include "cli/messages.h"
#include "cli/render/json.h"
#include "cli/render/page.h"

namespace dowse::cli {
namespace {

void AddStacks(Page& page, const capture::Model& model, const analysis::Verdicts& verdicts) {
  for (const analysis::Finding& finding : First(verdicts.findings, page.layout.rows)) {
    if (!finding.IsSuspect()) return;
    Rows rows;
    for (const analysis::Call call : analysis::CallsFrom(model, finding.call)) {
      const analysis::Place place = analysis::PlaceOf(model, call);
      if (analysis::IsStartUpCode(place) && !rows.empty()) break;
      rows.push_back({FunctionOf(place), FileAndLine(place)});
    }
    page.AddTable(fmt::format("The heaviest stack of {} {}",
                              Amount(finding.bytes().value(), analysis::Metric::kLive),
                              analysis::kVerdictNames.at(IndexOf(finding.verdict))),
                  rows, "nf");
  }
}

}  // namespace

Status Leaks(const LeaksArguments& arguments) {
  const auto suppressions = ReadSuppressions(arguments.suppressions);
  DOWSE_TRY(suppressions.status());
  SelectionArguments typed = arguments.selection;
  typed.metric = typed.metric.value_or("live");
  if (typed.metric != "live" && typed.metric != "mapped")
    return Error("`leaks` judges live or mapped bytes, not --metric {}", *typed.metric);

  // The warnings are those for the last moment; a span only narrows the search for growth.
  typed.from.reset();
  capture::Model model;
  const auto profile = ReadProfile(arguments.file, typed, capture::Detail::kEveryTick, model);
  DOWSE_TRY(profile.status());
  if (model.start.import().has_no_timeline())
    return Error("the capture was imported from {}, without times; compare two with `dowse diff`",
                 model.start.import().format());
  typed.from = arguments.selection.from;
  typed.metric = "allocated";
  analysis::Selection selection = profile->scope.selection();
  if (typed.from) {
    const auto span = ProfileAsTyped(model, typed);
    DOWSE_TRY(span.status());
    selection.from_ns = span->scope.selection().from_ns;
  }

  analysis::Verdicts verdicts =
      analysis::Judge(analysis::Scope::Of(model, selection).value(), profile->sites, *suppressions);
  verdicts.warnings.insert(verdicts.warnings.begin(), profile->warnings.begin(),
                           profile->warnings.end());
  ReportLayout layout{.file = arguments.file,
                      .selection = OptionsFor(arguments.selection),
                      .rows = RowsFor(arguments.top, arguments.json)};
  if (arguments.json) return Print(Dump(VerdictsAsJson(verdicts, model, layout.rows)));
  const Terminal terminal(STDOUT_FILENO);
  Page page{layout, terminal};
  page.AddGaps(verdicts.warnings);
  AddVerdicts(page, verdicts);
  if (arguments.stacks) AddStacks(page, model, verdicts);
  page.AddWarnings(verdicts.warnings);
  if (verdicts.findings.empty() || !verdicts.findings[0].IsSuspect()) {
    typed.from.reset();
    layout.selection = OptionsFor(typed);
    page.AddNextStep("report", "--metric live");
  } else if (!arguments.stacks) {
    page.AddNextStep("leaks", "--stacks");
  }
  return Print(std::string_view(page.text).substr(1));
}

}  // namespace dowse::cli
