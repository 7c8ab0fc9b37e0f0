// dowse check
#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/strip.h>
#include <re2/re2.h>

#include "analysis/verdicts/budgets.h"
#include "cli/arguments.h"
#include "cli/messages.h"
#include "cli/render/json.h"
#include "cli/render/page.h"

namespace dowse::cli {
namespace {

constexpr size_t kMostGuiltySites = 5;

// Counts are decimal, unlike sizes.
Result<uint64_t> ParseCount(const std::string& text) {
  std::string digits;
  std::string unit;
  double count = 0;
  if (RE2::FullMatch(absl::AsciiStrToLower(text),
                     R"(\s*(\d{1,3}(?:[,_]\d{3})+|[\d.]+(?:e\d+)?)\s*([kmg]?)\s*)", &digits,
                     &unit) &&
      absl::SimpleAtod(absl::StrReplaceAll(digits, {{",", ""}, {"_", ""}}), &count)) {
    count *= unit.empty() ? 1 : std::pow(1000, std::string_view(" kmg").find(unit));
    if (count < 1e19 && std::abs(count - std::round(count)) < 1e-3)
      return static_cast<uint64_t>(std::round(count));
  }
  return Error("--max-allocations {}: give a count such as 25000, 25,000 or 1.5M", text);
}

Result<analysis::Budgets> BudgetsFor(const CheckArguments& arguments) {
  if (!arguments.max_peak && !arguments.max_rss && !arguments.max_lost &&
      !arguments.max_allocations && !arguments.baseline)
    return Error(
        "no budget is given; use --max-peak, --max-rss, --max-lost, --max-allocations or "
        "--baseline");
  analysis::Budgets budgets;
  const auto take = [](const Result<uint64_t>& parsed, std::optional<uint64_t>& budget) {
    if (parsed.ok()) budget = *parsed;
    return parsed.status();
  };
  if (arguments.max_peak)
    DOWSE_TRY(take(recording::ParseSizeOption("--max-peak", *arguments.max_peak, 0, INT64_MAX),
                   budgets.peak));
  if (arguments.max_rss)
    DOWSE_TRY(take(recording::ParseSizeOption("--max-rss", *arguments.max_rss, 0, INT64_MAX),
                   budgets.rss));
  if (arguments.max_lost)
    DOWSE_TRY(take(recording::ParseSizeOption("--max-lost", *arguments.max_lost, 0, INT64_MAX),
                   budgets.lost));
  if (arguments.max_allocations)
    DOWSE_TRY(take(ParseCount(*arguments.max_allocations), budgets.allocations));

  // A bare 0.5 could be meant either way.
  absl::string_view percent = absl::StripAsciiWhitespace(arguments.max_increase);
  if ((!absl::ConsumeSuffix(&percent, "%") && percent != "0") ||
      !absl::SimpleAtod(percent, &budgets.increase) || !std::isfinite(budgets.increase) ||
      budgets.increase < 0)
    return Error("--max-increase {}: give a percentage such as 5%", arguments.max_increase);
  budgets.increase /= 100;
  auto suppressions = ReadSuppressions(arguments.suppressions);
  DOWSE_TRY(suppressions.status());
  budgets.suppressions = *std::move(suppressions);
  return budgets;
}

std::vector<analysis::Warning> CaveatsOf(const analysis::Audit& audit) {
  std::vector<analysis::Warning> warnings = audit.caveats;
  for (const analysis::BudgetResult& result : audit.results) {
    if (result.figure.Error() + result.leeway == 0) continue;
    if (result.leeway > 0 && result.has_passed()) {
      const bool is_rss = result.name == "rss";
      if (is_rss && result.figure.value() <= result.limit) continue;
      warnings.push_back(
          {is_rss ? analysis::Warning::Kind::kDetail : analysis::Warning::Kind::kFigures,
           fmt::format("The {} too wide to judge the budget for {}: only a figure over {} would "
                       "have failed.{}",
                       is_rss ? "spread between runs is" : "sampling error is", result.name,
                       Amount(result.limit + result.leeway, result.metric),
                       is_rss ? "" : " Record both with --exact, or with a narrower --interval.")});
    } else if (std::abs(result.figure.value() - result.limit) < result.figure.Error()) {
      warnings.push_back({analysis::Warning::Kind::kDetail,
                          fmt::format("The budget for {} is within the sampling error. Record with "
                                      "--exact for the same result every time.",
                                      result.name)});
    }
  }
  return warnings;
}

const char* MarkOf(const analysis::BudgetResult& result) {
  if (!result.has_passed()) return "OVER";
  return result.figure.value() < result.limit + 0.5 ? "ok" : "unsure";
}

std::string TextOf(const analysis::Audit& audit) {
  const Terminal terminal(STDOUT_FILENO);
  const ReportLayout layout;
  Page page{layout, terminal};
  Rows rows;
  for (const analysis::BudgetResult& result : audit.results) {
    const double excess = result.figure.value() - result.limit;
    rows.push_back(
        {MarkOf(result), result.name, Amount(result.figure.value(), result.metric),
         ErrorBar(result.figure, result.metric),
         fmt::format("budget {}{}{}", Amount(result.limit, result.metric),
                     result.baseline
                         ? ", from a baseline of " + Amount(*result.baseline, result.metric)
                         : "",
                     result.has_passed() ? "" : "; over by " + Amount(excess, result.metric))});
  }
  page.text = terminal.Bold(audit.HasPassed() ? "PASS" : "FAIL") + "\n";
  page.AddTable("", rows, "llrll");
  for (const analysis::BudgetResult& result : audit.results) {
    rows.clear();
    for (const analysis::SiteRow& site : First(result.guilty, kMostGuiltySites)) {
      rows.push_back({(result.baseline ? SignedAmount : Amount)(site.figure.value(), result.metric),
                      ErrorBar(site.figure, result.metric)});
      DescribeSite(site, rows);
    }
    page.AddTable(
        fmt::format("Sites behind {}{}", result.baseline ? "the rise in " : "", result.name), rows,
        "rlnf");
  }
  for (const std::string& objection : audit.objections)
    page.text += fmt::format("\n{} {}\n", terminal.Yellow("cannot pass:"), Printable(objection));
  page.AddWarnings(CaveatsOf(audit));
  return page.text;
}

Json JsonOf(const analysis::Audit& audit) {
  Json json{{"passed", audit.HasPassed()},
            {"objections", audit.objections},
            {"warnings", WarningsAsJson(CaveatsOf(audit))},
            {"budgets", Json::array()}};
  for (const analysis::BudgetResult& result : audit.results)
    json["budgets"].push_back({{"name", result.name},
                               {"passed", result.has_passed()},
                               {"value", Whole(result.figure.value())},
                               {"error", Whole(result.figure.Error())},
                               {"limit", Whole(result.limit)},
                               {"leeway", Whole(result.leeway)},
                               {"baseline", result.baseline ? Whole(*result.baseline) : Json()},
                               {"sites", SitesAsJson(result.guilty, SIZE_MAX)}});
  return json;
}

}  // namespace

Result<bool> Check(const CheckArguments& arguments) {
  auto budgets = BudgetsFor(arguments);
  DOWSE_TRY(budgets.status());
  capture::Model model;
  const auto profile =
      ReadProfile(arguments.file, arguments.selection, capture::Detail::kEveryTick, model);
  DOWSE_TRY(profile.status());
  Result<capture::Model> baseline;
  if (arguments.baseline) {
    baseline = capture::ReadCapture(*arguments.baseline, capture::Detail::kEveryTick);
    DOWSE_TRY(baseline.status());
    budgets->baseline = &*baseline;
  }
  const auto audit = analysis::AuditCapture(model, profile->scope.selection(), *budgets);
  DOWSE_TRY(audit.status());
  DOWSE_TRY(Print(arguments.json ? Dump(JsonOf(*audit)) : TextOf(*audit)));
  return audit->HasPassed();
}

}  // namespace dowse::cli
