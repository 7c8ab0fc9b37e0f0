// dowse export
#include <absl/strings/match.h>

#include <algorithm>
#include <filesystem>

#include "base/output_file.h"
#include "base/progress.h"
#include "cli/arguments.h"
#include "cli/commands.h"
#include "cli/messages.h"
#include "cli/web_bundle.h"
#include "formats/export.h"
#include "viewer/page.h"

namespace dowse::cli {
namespace {

// Null for the page, which is made of the whole capture and not of one profile.
Result<const formats::ExportFormat*> FormatOf(const ExportArguments& arguments) {
  const auto is_meant = [&](std::string_view name, const std::vector<std::string_view>& endings) {
    if (!arguments.format.empty()) return arguments.format == name;
    return std::ranges::any_of(endings, [&](std::string_view ending) {
      return absl::EndsWithIgnoreCase(arguments.output, {ending.data(), ending.size()});
    });
  };
  std::string usual;
  for (const formats::ExportFormat& format : formats::ExportFormats()) {
    if (is_meant(format.name, format.extensions)) return &format;
    usual += fmt::format("{}{}", usual.empty() ? "" : ", ", format.extensions[0]);
  }
  if (is_meant(kPageFormat, {".html", ".htm"})) return nullptr;
  return Error("-o {} does not tell the format; give --format, or end the name in {} or .html",
               arguments.output, usual);
}

// Heaps can lie inside each other, so a format with only one must not add them up.
void NoteOtherHeaps(const analysis::Profile& profile, const SelectionArguments& selection) {
  if (!selection.heap && profile.model().heaps.size() > 1 &&
      !analysis::IsTime(profile.measurement.metric))
    PrintNote(fmt::format("this is heap {} alone; --heap chooses another",
                          profile.scope.selection().heap));
}

Status ExportPage(const ExportArguments& arguments) {
  const auto reader =
      BundleReader::Open(arguments.selection, arguments.baseline, viewer::kLimitsInFile);
  DOWSE_TRY(reader.status());
  const auto bundle = reader->Read(arguments.file);
  DOWSE_TRY(bundle.status());
  for (const std::string& note : bundle->notes) PrintNote(note);
  HideProgress();
  return WriteOutput(arguments.output, [&](int fd) {
    return WriteAll(fd, viewer::MakePage(bundle->gzip, bundle->baseline));
  });
}

}  // namespace

Status Export(const ExportArguments& arguments) {
  const auto chosen = FormatOf(arguments);
  DOWSE_TRY(chosen.status());
  const formats::ExportFormat* format = *chosen;
  const bool is_page = format == nullptr;
  const bool to_stdout = arguments.output == "-";
  for (const std::string& input : {arguments.file, arguments.baseline.value_or("")}) {
    if (std::error_code ignored;
        !to_stdout && std::filesystem::equivalent(input, arguments.output, ignored))
      return Error("-o {} would overwrite the capture itself", arguments.output);
  }
  if (to_stdout && (is_page || !format->is_text) && isatty(STDOUT_FILENO) != 0)
    return Error("a {} file is binary; give -o a file, or use a pipe",
                 is_page ? kPageFormat : format->name);
  if (is_page) return ExportPage(arguments);
  if (arguments.baseline) return Error("--baseline is for html; `dowse diff` compares as text");
  const auto metric = analysis::MetricNamed(arguments.selection.metric.value_or(""));
  if (format->has_timeline && metric && !analysis::InfoOf(*metric).is_in_traces) {
    return Error("{} files have no place for {}; use folded or pprof", format->name,
                 analysis::IsOfMappings(*metric) ? "mappings" : analysis::NameOf(*metric));
  }
  capture::Model model;
  const auto profile = ReadProfile(
      arguments.file, arguments.selection,
      format->has_timeline ? capture::Detail::kEveryTick : capture::Detail::kTotals, model);
  DOWSE_TRY(profile.status());
  if (format->has_timeline && model.start.has_snapshot())
    return Error("{} files have no place for a snapshot; use folded, pprof or html", format->name);
  if (format->has_timeline && analysis::IsOfLocks(profile->measurement.metric))
    return Error("{} files have no place for locks; use folded, pprof or html", format->name);
  for (const analysis::Warning& warning : profile->warnings) PrintWarning(warning.text);
  const bool keeps_heaps_apart = format->write_every_heap != nullptr;
  if (!keeps_heaps_apart) NoteOtherHeaps(*profile, arguments.selection);

  to_stdout ? HideProgress() : ReportProgress("writing the file");
  const auto write =
      keeps_heaps_apart && !arguments.selection.heap ? format->write_every_heap : format->write;
  return WriteOutput(arguments.output, [&](int fd) { return write(*profile, fd); });
}

}  // namespace dowse::cli
