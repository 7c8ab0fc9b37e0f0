// The command line.
#include <CLI/CLI.hpp>
#include <algorithm>
#include <exception>
#include <string_view>

#include "analysis/selection.h"
#include "cli/commands.h"
#include "cli/messages.h"

namespace dowse::cli {
namespace {

template <typename T>
CLI::Option* AddRepeatable(CLI::App& command, const char* name, std::vector<T>& values,
                           const char* help) {
  return command.add_option(name, values, help)->allow_extra_args(false);
}

void DeclareSelection(CLI::App& command, SelectionArguments& arguments) {
  const std::vector<std::string> metrics(analysis::kMetricNames.begin(),
                                         analysis::kMetricNames.end());
  command.option_defaults()->group("Selection");
  command
      .add_option("--metric", arguments.metric, "What to measure (default: peak; with --at, live)")
      ->check(CLI::IsMember(metrics))
      ->type_name("");
  auto* at =
      command.add_option("--at", arguments.at, "The moment, counted from the recording's start")
          ->type_name("TIME");
  command.add_option("--from", arguments.from, "Leave out what came before")->type_name("TIME");
  command.add_option("--to", arguments.to, "Leave out what came after")
      ->type_name("TIME")
      ->excludes(at);
  AddRepeatable(command, "--pid", arguments.pids, "Only this process; may be repeated")
      ->type_name("PID");
  AddRepeatable(command, "--thread", arguments.threads, "Only this thread; may be repeated")
      ->type_name("NAME|TID");
  command.add_option("--heap", arguments.heap, "The heap (default: malloc)")->type_name("NAME");
  AddRepeatable(command, "--label", arguments.labels,
                "Only samples with this label; may be repeated")
      ->type_name("KEY=VALUE");
  command.add_option("--focus", arguments.focus, "Only stacks with a matching function")
      ->type_name("REGEX");
  AddRepeatable(command, "--skip", arguments.skips, "Charge matching functions to their callers")
      ->type_name("REGEX");
}

CLI::App* DeclareRun(CLI::App& app, RunArguments& arguments) {
  CLI::App& command =
      *app.add_subcommand("run", "Run a command and record its heap, time and events");
  command
      .add_option("-o,--output", arguments.output, "The capture to write (default: NAME.PID.dowse)")
      ->type_name("FILE");
  auto* interval = command
                       .add_option("--interval", arguments.interval,
                                   "Mean bytes between samples (default: auto)")
                       ->type_name("auto|SIZE");
  auto* exact =
      command.add_flag("--exact", arguments.exact, "Record every allocation")->excludes(interval);
  command.add_flag("--no-heap", arguments.no_heap, "Leave the heap out")->excludes(interval, exact);
  // Flags, so that a value needs its "=" and cannot be mistaken for the command.
  const auto add_rate = [&](const char* name, std::optional<std::string>& rate,
                            const std::string& help) {
    command.add_flag(name, help)->each([&rate](const std::string& text) { rate = text; });
  };
  add_rate("--cpu{199}", arguments.cpu, "Sample CPU time; --cpu=HZ or --cpu=PERIOD sets the rate");
  add_rate("--wall{99}", arguments.wall,
           "Sample elapsed time, waits included; takes =HZ or =PERIOD too");
  AddRepeatable(command, "--thread", arguments.threads,
                "Sample the time of this thread only; may be repeated")
      ->type_name("NAME|TID");
  command.add_flag("--no-callchain", arguments.no_callchain,
                   "Keep only the innermost frame of time samples");
  command
      .add_option("--duration", arguments.duration,
                  "Stop recording after this long; the command runs on")
      ->type_name("TIME");
  command.add_option("--buffer", arguments.buffer, "Each thread's buffer (default: 1M)")
      ->type_name("SIZE");
  command
      .add_option("--when-full", arguments.when_full,
                  "What a thread does when its buffer is full (default: wait)")
      ->check(CLI::IsMember({"wait", "drop", "stop"}))
      ->type_name("");
  auto* no_children = command.add_flag("--no-children", arguments.no_children,
                                       "Record only the command's own process");
  command
      .add_flag("--wait-children", arguments.wait_children,
                "Record until every descendant has ended")
      ->excludes(no_children);
  command.add_option("--seed", arguments.seed, "Makes sampling at a fixed interval repeatable")
      ->type_name("N");
  command.add_flag("-q,--quiet", arguments.quiet, "Print no summary, only warnings of lost data");
  command.add_option("COMMAND", arguments.command, "The program and its arguments, after --")
      ->type_name("");
  return &command;
}

CLI::App* DeclareReport(CLI::App& app, ReportArguments& arguments) {
  CLI::App& command = *app.add_subcommand("report", "Show where a capture's memory or time went");
  command.add_option("FILE", arguments.file, "A capture")->required()->type_name("");
  command.add_option("--by", arguments.by, "How to split the total (default: site)")
      ->check(CLI::IsMember({"site", "process", "thread", "library", "label"}))
      ->type_name("");
  command
      .add_option("--top", arguments.top, "Rows to show; 0 shows all (default: 10; in JSON, all)")
      ->type_name("N");
  command.add_flag("--histograms", arguments.histograms, "Add the blocks' sizes and lifetimes");
  command.add_flag("--events", arguments.events, "List the program's own events one by one");
  command
      .add_option("--extract", arguments.extract,
                  "Write this embedded file to standard output instead")
      ->type_name("NAME");
  command.add_flag("--json", arguments.json, "Print JSON");
  DeclareSelection(command, arguments.selection);
  return &command;
}

CLI::App* DeclareExport(CLI::App& app, ExportArguments& arguments) {
  CLI::App& command = *app.add_subcommand("export", "Convert a capture for another tool");
  command.add_option("FILE", arguments.file, "A capture")->required()->type_name("");
  command.add_option("--format", arguments.format, "The format")
      ->required()
      ->check(CLI::IsMember({"folded", "pprof"}))
      ->type_name("");
  command.add_option("-o,--output", arguments.output, "The file to write; - is standard output")
      ->required()
      ->type_name("OUT");
  DeclareSelection(command, arguments.selection);
  return &command;
}

void DeclareSymbolize(CLI::App& app, SymbolizeArguments& arguments) {
  CLI::App& command = *app.add_subcommand("symbolize", "Add missing names to a capture");
  command.add_option("FILE", arguments.file, "A capture")->required()->type_name("");
  AddRepeatable(command, "--debug-dir", arguments.debug_directories,
                "Also search here for binaries and debug files")
      ->type_name("DIR");
}

// The command starts after `--`, or at the first word that is neither an option nor its value.
std::vector<std::string> SplitOffCommand(const CLI::App& run, std::vector<std::string>& words) {
  auto first = words.begin() + 1;
  while (first != words.end() && first->starts_with('-') && *first != "--") {
    const CLI::Option* option = run.get_option_no_throw(*first++);
    if (option != nullptr && option->get_items_expected_max() != 0 && first != words.end()) ++first;
  }
  std::vector<std::string> command(first != words.end() && *first == "--" ? first + 1 : first,
                                   words.end());
  words.erase(first, words.end());
  return command;
}

int Main(std::vector<std::string> words) {
  CLI::App app("dowse finds where a Linux program's memory and time go.", "dowse");
  app.set_version_flag("--version", "dowse " DOWSE_VERSION);
  app.require_subcommand(1);
  app.footer("Start with: dowse run -- COMMAND [ARG...]");
  RunArguments run_arguments;
  ReportArguments report_arguments;
  ExportArguments export_arguments;
  SymbolizeArguments symbolize_arguments;
  const CLI::App* run = DeclareRun(app, run_arguments);
  const CLI::App* report = DeclareReport(app, report_arguments);
  const CLI::App* exporter = DeclareExport(app, export_arguments);
  DeclareSymbolize(app, symbolize_arguments);

  const std::string name = words.empty() ? "" : words[0];
  const bool is_known =
      !app.get_subcommands([&](const CLI::App* command) { return command->get_name() == name; })
           .empty();
  if (name.empty() || name == "help") words = {"--help"};
  if (!is_known && !words[0].starts_with('-')) {
    PrintError(Error("'{}' is not a dowse command; to profile a program, use `dowse run -- {}`",
                     name, name));
    return kExitError;
  }
  // The parser reads some words, such as [a,b], as lists. A command's words must stay as they are.
  std::vector<std::string> command;
  if (name == "run") command = SplitOffCommand(*run, words);
  try {
    std::ranges::reverse(words);
    app.parse(words);
  } catch (const CLI::ParseError& error) {
    if (error.get_exit_code() == 0) return app.exit(error) + (name.empty() ? kExitError : 0);
    PrintError(Error("{}; see `dowse {}{}--help`", error.what(), is_known ? name : "",
                     is_known ? " " : ""));
    return name == "run" ? kExitRunFailed : kExitError;
  }
  if (run->parsed()) {
    run_arguments.command = std::move(command);
    return Run(run_arguments);
  }
  Status status;
  if (report->parsed()) {
    status = Report(report_arguments);
  } else {
    status = exporter->parsed() ? Export(export_arguments) : Symbolize(symbolize_arguments);
  }
  if (!status.ok()) PrintError(status);
  return status.ok() ? 0 : kExitError;
}

}  // namespace
}  // namespace dowse::cli

int main(int count, char** words) try {
  return dowse::cli::Main({words + 1, words + count});
} catch (const std::exception& failure) {
  dowse::cli::PrintError(dowse::Error("{}", failure.what()));
  return dowse::cli::kExitError;
}
