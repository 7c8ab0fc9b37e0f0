#include "analysis/selection/metric.h"
#include "analysis/summaries/breakdown.h"
#include "cli/options/options.h"
#include "formats/export.h"

namespace dowse::cli {
namespace {

void DeclareInterpreterFrames(CLI::App& command, capture::InterpreterFrames& frames) {
  command.add_flag_callback(
      "--interpreter-frames", [&frames] { frames = capture::InterpreterFrames::kShown; },
      "Show Python's own C functions too");
}

void DeclareFilters(CLI::App& command, SelectionArguments& arguments) {
  command.option_defaults()->group("Selection");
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
  AddRepeatable(command, "--keep", arguments.keeps, "Do not take matching functions for wrappers")
      ->type_name("REGEX");
}

void DeclareSelection(CLI::App& command, SelectionArguments& arguments) {
  std::vector<std::string> metrics;
  for (const analysis::MetricInfo& metric : analysis::kMetrics) {
    if (metric.is_option) metrics.emplace_back(metric.name);
  }
  command.option_defaults()->group("Selection");
  command
      .add_option("--metric", arguments.metric, "What to measure (default: peak; with --at, live)")
      ->check(CLI::IsMember(metrics))
      ->type_name("");
  auto* at = command
                 .add_option("--at", arguments.at,
                             "The moment, counted from the recording's start, or a dump's name")
                 ->type_name("TIME");
  command.add_option("--from", arguments.from, "Leave out what came before")->type_name("TIME");
  command.add_option("--to", arguments.to, "Leave out what came after")
      ->type_name("TIME")
      ->excludes(at);
  DeclareFilters(command, arguments);
  DeclareInterpreterFrames(command, arguments.interpreter_frames);
}

void DeclareCapture(CLI::App& command, std::string& file) {
  command.add_option("FILE", file, "A capture")->required()->type_name("");
}

void DeclareRows(CLI::App& command, std::optional<size_t>& top, bool& json) {
  command.add_option("--top", top, "Rows to show; 0 shows all (default: 10; in JSON, all)")
      ->type_name("N");
  command.add_flag("--json", json, "Print JSON");
}

void DeclareSuppressions(CLI::App& command, std::vector<std::string>& files) {
  AddRepeatable(command, "--suppress", files,
                "Leave out stacks that match its lines of leak:PATTERN")
      ->type_name("FILE");
}

}  // namespace

CLI::App* DeclareSnapshot(CLI::App& app, SnapshotArguments& arguments) {
  CLI::App& command = *app.add_subcommand("snapshot", "Show what holds a process's memory now");
  auto* pid = command.add_option("PID", arguments.pid, "A running process")->type_name("");
  auto* core = command.add_option("--core", arguments.core, "Read this core file instead")
                   ->type_name("FILE")
                   ->excludes(pid);
  command
      .add_option("-o,--output", arguments.output,
                  "The capture to write (default: NAME.PID.snapshot.dowse)")
      ->type_name("FILE");
  command
      .add_flag("--stop", arguments.stops,
                "Stop the process while it is read, instead of reading a copy")
      ->excludes(core);
  AddRepeatable(command, "--debug-dir", arguments.debug_directories,
                "Also search here for debug files")
      ->type_name("DIR");
  DeclareRows(command, arguments.top, arguments.json);
  return &command;
}

CLI::App* DeclareReport(CLI::App& app, ReportArguments& arguments) {
  CLI::App& command = *app.add_subcommand("report", "Show where a capture's memory or time went");
  DeclareCapture(command, arguments.file);
  command.add_option("--by", arguments.by, "How to split the total (default: site)")
      ->check(CLI::IsMember(std::vector<std::string>(analysis::kGroupingNames.begin(),
                                                     analysis::kGroupingNames.end())))
      ->type_name("");
  const std::string help = "Show a call tree; --tree=bottom-up starts at the sites";
  auto* tree = command.add_flag("--tree{top-down}", help)
                   ->check(CLI::IsMember({"top-down", "bottom-up"}).description(""))
                   ->each([&arguments](const std::string& text) { arguments.tree = text; });
  command
      .add_option("--min-percent", arguments.least_percent,
                  "Leave smaller branches out of it (default: 1)")
      ->check(CLI::Range(0, 100).description(""))
      ->type_name("N")
      ->needs(tree);
  command.add_flag("--histograms", arguments.histograms, "Add the blocks' sizes and lifetimes");
  command.add_flag("--events", arguments.events, "List the program's own events one by one");
  command
      .add_option("--extract", arguments.extract,
                  "Write this embedded file to standard output instead")
      ->type_name("NAME");
  DeclareRows(command, arguments.top, arguments.json);
  DeclareSelection(command, arguments.selection);
  return &command;
}

CLI::App* DeclareExport(CLI::App& app, ExportArguments& arguments) {
  CLI::App& command = *app.add_subcommand("export", "Convert a capture for another tool");
  DeclareCapture(command, arguments.file);
  std::vector<std::string> format_names;
  for (const formats::ExportFormat& format : formats::ExportFormats())
    format_names.emplace_back(format.name);
  format_names.emplace_back(kPageFormat);
  command.add_option("--format", arguments.format, "The format (default: by the extension of OUT)")
      ->check(CLI::IsMember(format_names))
      ->type_name("");
  command.add_option("-o,--output", arguments.output, "The file to write; - is standard output")
      ->required()
      ->type_name("OUT");
  command
      .add_option("--baseline", arguments.baseline, "For html: an earlier capture to compare with")
      ->type_name("FILE");
  DeclareSelection(command, arguments.selection);
  return &command;
}

CLI::App* DeclareImport(CLI::App& app, ImportArguments& arguments) {
  CLI::App& command = *app.add_subcommand("import", "Make a capture from another tool's file");
  command
      .add_option(
          "FOREIGN", arguments.file,
          "A Perfetto trace, Sysprof capture, pprof profile or folded stacks; - is standard input")
      ->required()
      ->type_name("");
  command.add_option("-o,--output", arguments.output, "The capture to write")
      ->required()
      ->type_name("FILE");
  return &command;
}

CLI::App* DeclareSymbolize(CLI::App& app, SymbolizeArguments& arguments) {
  CLI::App& command = *app.add_subcommand("symbolize", "Add missing names to a capture");
  DeclareCapture(command, arguments.file);
  AddRepeatable(command, "--debug-dir", arguments.debug_directories,
                "Also search here for binaries and debug files")
      ->type_name("DIR");
  return &command;
}

CLI::App* DeclareLeaks(CLI::App& app, LeaksArguments& arguments) {
  CLI::App& command = *app.add_subcommand("leaks", "Say which sites are lost, growing or stable");
  DeclareCapture(command, arguments.file);
  DeclareSuppressions(command, arguments.suppressions);
  command.add_flag("--stacks", arguments.stacks,
                   "Show a stack for each site that is lost or growing");
  DeclareRows(command, arguments.top, arguments.json);
  DeclareSelection(command, arguments.selection);
  return &command;
}

CLI::App* DeclareDiff(CLI::App& app, DiffArguments& arguments) {
  CLI::App& command = *app.add_subcommand("diff", "Compare two captures, or two moments of one");
  command.add_option("OLD", arguments.before, "A capture, or FILE@TIME for a moment or a dump")
      ->required()
      ->type_name("");
  command.add_option("NEW", arguments.after, "Likewise")->required()->type_name("");
  DeclareRows(command, arguments.top, arguments.json);
  DeclareSelection(command, arguments.selection);
  return &command;
}

CLI::App* DeclareCheck(CLI::App& app, CheckArguments& arguments) {
  CLI::App& command = *app.add_subcommand("check", "Exit 1 unless a capture keeps to its budgets");
  DeclareCapture(command, arguments.file);
  command.add_option("--max-peak", arguments.max_peak, "The most heap at one moment")
      ->type_name("SIZE");
  command.add_option("--max-rss", arguments.max_rss, "The most RAM at one moment, of any kind")
      ->type_name("SIZE");
  command.add_option("--max-lost", arguments.max_lost, "The most lost bytes; record with --leaks")
      ->type_name("SIZE");
  command
      .add_option("--max-allocations", arguments.max_allocations, "The most calls of the allocator")
      ->type_name("N");
  auto* baseline =
      command
          .add_option("--baseline", arguments.baseline, "Take the budgets from an earlier capture")
          ->type_name("FILE");
  command.add_option("--max-increase", arguments.max_increase, "Over the baseline (default: 5%)")
      ->type_name("N%")
      ->needs(baseline);
  DeclareSuppressions(command, arguments.suppressions);
  command.add_flag("--json", arguments.json, "Print JSON");
  DeclareFilters(command, arguments.selection);
  return &command;
}

CLI::App* DeclareView(CLI::App& app, ViewArguments& arguments) {
  CLI::App& command = *app.add_subcommand("view", "Explore a capture in the browser");
  DeclareCapture(command, arguments.file);
  command.add_option("--baseline", arguments.baseline, "An earlier capture to compare with")
      ->type_name("FILE");
  AddRepeatable(command, "--source-root", arguments.source_roots,
                "Also show source files from below here")
      ->type_name("DIR");
  command.add_option("--port", arguments.port, "On loopback (default: any free one)")
      ->type_name("N");
  command.add_flag("--no-browser", arguments.no_browser, "Only print the address");
  DeclareSelection(command, arguments.selection);
  return &command;
}

CLI::App* DeclarePull(CLI::App& app, PullArguments& arguments) {
  CLI::App& command =
      *app.add_subcommand("pull", "Make one capture of a service's dumps in ClickHouse");
  command.add_option("URL", arguments.url, "http[s]://HOST:PORT[/DATABASE]")
      ->required()
      ->type_name("");
  command.add_option("--service", arguments.service, "As it was pushed")
      ->required()
      ->type_name("NAME");
  command.add_option("--since", arguments.since, "From this long ago (default: 1h)")
      ->type_name("TIME");
  command.add_option("--until", arguments.until, "To this long ago (default: now)")
      ->type_name("TIME");
  AddRepeatable(command, "--host", arguments.hosts, "Only this host; may be repeated")
      ->type_name("NAME");
  AddRepeatable(command, "--label", arguments.labels, "Only dumps with this label; may be repeated")
      ->type_name("KEY=VALUE");
  command.add_option("--credentials", arguments.credentials, "Holds user:password")
      ->type_name("FILE");
  command.add_option("-o,--output", arguments.output, "The capture to write")
      ->required()
      ->type_name("FILE");
  return &command;
}

CLI::App* DeclareSql(CLI::App& app, SqlArguments& arguments) {
  CLI::App& command = *app.add_subcommand("sql", "Query a capture with SQLite");
  DeclareCapture(command, arguments.file);
  command
      .add_option("QUERY", arguments.query,
                  "One SELECT; - is standard input. For the tables: SELECT sql FROM sqlite_schema")
      ->required()
      ->type_name("");
  command.add_flag("--json", arguments.json, "Print an array of objects");
  DeclareInterpreterFrames(command, arguments.interpreter_frames);
  return &command;
}

}  // namespace dowse::cli
