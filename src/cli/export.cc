// dowse export
#include <absl/strings/match.h>

#include <algorithm>
#include <array>
#include <filesystem>

#include "base/output_file.h"
#include "base/progress.h"
#include "cli/arguments.h"
#include "cli/commands.h"
#include "cli/messages.h"
#include "cli/web_bundle.h"
#include "formats/folded/folded.h"
#include "formats/perfetto/perfetto.h"
#include "formats/pprof/pprof.h"
#include "formats/sysprof/sysprof.h"
#include "viewer/page.h"

namespace dowse::cli {
namespace {

constexpr auto kExtensions =
    std::to_array<std::pair<const char*, const char*>>({{".folded", "folded"},
                                                        {".collapsed", "folded"},
                                                        {".txt", "folded"},
                                                        {".pb.gz", "pprof"},
                                                        {".pprof", "pprof"},
                                                        {".pprof.gz", "pprof"},
                                                        {".prof", "pprof"},
                                                        {".pb", "pprof"},
                                                        {".pftrace", "perfetto"},
                                                        {".perfetto-trace", "perfetto"},
                                                        {".perfetto", "perfetto"},
                                                        {".trace", "perfetto"},
                                                        {".syscap", "sysprof"},
                                                        {".sysprof", "sysprof"},
                                                        {".html", "html"},
                                                        {".htm", "html"}});

Result<std::string> FormatOf(const ExportArguments& arguments) {
  if (!arguments.format.empty()) return arguments.format;
  for (const auto& [extension, format] : kExtensions) {
    if (absl::EndsWithIgnoreCase(arguments.output, extension)) return format;
  }
  return Error(
      "-o {} does not tell the format; give --format, or end the name in .folded, .pb.gz, "
      ".pftrace, .syscap or .html",
      arguments.output);
}

// Heaps can lie inside each other, so a format with only one must not add them up.
void NoteOtherHeaps(const analysis::Profile& profile, const SelectionArguments& selection) {
  if (!selection.heap && profile.model().heaps.size() > 1 &&
      !analysis::IsTime(profile.measurement.metric))
    PrintNote(fmt::format("this is heap {} alone; --heap chooses another",
                          profile.scope.selection().heap));
}

Status ExportPage(const ExportArguments& arguments) {
  const auto bundle = ReadBundle(arguments.file, arguments.selection, viewer::kLimitsInFile);
  DOWSE_TRY(bundle.status());
  const auto baseline =
      ReadBaseline(arguments.baseline, arguments.selection, viewer::kLimitsInFile);
  DOWSE_TRY(baseline.status());
  for (const std::string& note : bundle->notes) PrintNote(note);
  HideProgress();
  return WriteOutput(arguments.output, [&](int fd) {
    return WriteAll(fd, viewer::MakePage(bundle->gzip, *baseline));
  });
}

}  // namespace

Status Export(const ExportArguments& arguments) {
  const auto format = FormatOf(arguments);
  DOWSE_TRY(format.status());
  const bool to_stdout = arguments.output == "-";
  for (const std::string& input : {arguments.file, arguments.baseline.value_or("")}) {
    if (std::error_code ignored;
        !to_stdout && std::filesystem::equivalent(input, arguments.output, ignored))
      return Error("-o {} would overwrite the capture itself", arguments.output);
  }
  if (to_stdout && *format != "folded" && isatty(STDOUT_FILENO) != 0)
    return Error("a {} file is binary; give -o a file, or use a pipe", *format);
  if (*format == "html") return ExportPage(arguments);
  if (arguments.baseline) return Error("--baseline is for html; `dowse diff` compares as text");
  const bool has_timeline = *format == "perfetto" || *format == "sysprof";
  const auto metric = analysis::MetricNamed(arguments.selection.metric.value_or(""));
  if (has_timeline && metric && !analysis::InfoOf(*metric).is_in_traces) {
    return Error("{} files have no place for {}; use folded or pprof", *format,
                 analysis::IsOfMappings(*metric) ? "mappings" : analysis::NameOf(*metric));
  }
  capture::Model model;
  const auto profile =
      ReadProfile(arguments.file, arguments.selection,
                  has_timeline ? capture::Detail::kEveryTick : capture::Detail::kTotals, model);
  DOWSE_TRY(profile.status());
  for (const analysis::Warning& warning : profile->warnings) PrintWarning(warning.text);
  if (*format != "perfetto") NoteOtherHeaps(*profile, arguments.selection);

  to_stdout ? HideProgress() : ReportProgress("writing the file");
  return WriteOutput(arguments.output, [&](int fd) {
    if (*format == "perfetto")
      return formats::perfetto::Export(*profile, /*every_heap=*/!arguments.selection.heap, fd);
    if (*format == "sysprof") return formats::sysprof::Export(*profile, fd);
    return *format == "pprof" ? formats::pprof::Export(*profile, fd)
                              : formats::folded::Export(*profile, fd);
  });
}

}  // namespace dowse::cli
