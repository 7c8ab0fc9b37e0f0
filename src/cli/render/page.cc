#include "cli/render/page.h"

#include <algorithm>

#include "base/short_names.h"
#include "base/text.h"
#include "base/units.h"

namespace dowse::cli {

using analysis::Metric;
using analysis::ValueWithError;

void Page::AddTable(const std::string& title, const Rows& rows, std::string_view alignment) {
  if (rows.empty()) return;
  text += title.empty() ? "\n" : fmt::format("\n{}\n", terminal.Bold(title));
  for (const std::string& line : LayOut(rows, alignment, terminal.width()))
    text.append(line).append("\n");
}

void Page::AddGaps(std::vector<analysis::Warning>& warnings) {
  const auto rest =
      std::stable_partition(warnings.begin(), warnings.end(),
                            [](const analysis::Warning& warning) { return warning.is_of_unseen; });
  AddWarnings({warnings.begin(), rest});
  warnings.erase(warnings.begin(), rest);
}

void Page::AddWarnings(const std::vector<analysis::Warning>& warnings) {
  if (!warnings.empty()) text += "\n";
  for (const analysis::Warning& warning : warnings) {
    const bool is_grave = warning.kind == analysis::Warning::Kind::kFigures;
    text += fmt::format("{} {}\n", is_grave ? terminal.Yellow("warning:") : terminal.Dim("note:"),
                        terminal.Wrapped(Printable(warning.text), is_grave ? 8 : 5, 2));
  }
}

void Page::AddNextStep(std::string_view command, std::string_view options) {
  const std::string file =
      Printable(ShellWord(layout.file.starts_with('-') ? "./" + layout.file : layout.file));
  text += fmt::format("\n{} dowse {} {}", terminal.Bold("Next:"), command, file);
  for (const std::string& words : {Printable(layout.selection), std::string(options)})
    text += words.empty() ? "" : " " + words;
  text += "\n";
}

std::string SignedAmount(double value, Metric metric) {
  if (std::abs(value) < 0.5) return "0";
  return (value < 0 ? "-" : "+") + Amount(std::abs(value), metric);
}

std::string Amount(double value, Metric metric) {
  if (analysis::InfoOf(metric).unit == analysis::MetricInfo::Unit::kNanoseconds)
    return FormatDuration(static_cast<uint64_t>(std::clamp(value, 0.0, 9e18)));
  return analysis::CountsBytes(metric) ? FormatBytes(value) : FormatCount(value);
}

std::string ErrorBar(const ValueWithError& figure, Metric metric) {
  const double error = figure.Error();
  if (error < 0.5) return "";
  if (error >= figure.value()) return "± " + Amount(error, metric);
  const double percent = 100 * error / figure.value();
  return percent < 0.95 ? fmt::format("± {:.1f}%", std::max(percent, 0.1))
                        : fmt::format("± {:.0f}%", percent);
}

bool IsNoise(const ValueWithError& figure, double whole, const ReportLayout& layout) {
  return layout.rows != SIZE_MAX && figure.Error() > figure.value() && figure.value() < whole / 100;
}

std::string FunctionOf(const analysis::Place& place) {
  return Printable(PlainFunctionName(place.function));
}

std::string FileAndLine(const analysis::Place& place) {
  if (place.library == capture::kFields || place.library == capture::kTypes) return "";
  if (place.file.empty()) return place.is_named ? Printable(BaseName(place.library)) : "";
  const std::string name = Printable(BaseName(place.file));
  return place.line != 0 ? fmt::format("{}:{}", name, place.line) : name;
}

std::string Via(const analysis::Caller& caller) {
  return fmt::format("{:.0f}% via {}", std::max(100 * caller.share, 1.0), FunctionOf(caller));
}

const char* TitleOf(Metric metric) { return analysis::InfoOf(metric).title; }

std::string TitleFor(std::string_view title, size_t shown, size_t all) {
  return shown < all ? fmt::format("{} ({} of {})", title, shown, all) : std::string(title);
}

}  // namespace dowse::cli
