#include "cli/options/command_line.h"

#include <algorithm>
#include <string_view>

#include "base/progress.h"
#include "cli/messages.h"
#include "cli/options/options.h"
#include "symbols/debuginfod.h"

namespace dowse::cli {
namespace {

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

int ExitStatus(const Status& status) {
  if (!status.ok()) PrintError(status);
  return status.ok() ? 0 : kExitError;
}

int ExitStatus(const Result<bool>& has_passed) {
  return has_passed.value_or(true) ? ExitStatus(has_passed.status()) : kExitCheckFailed;
}

template <typename Arguments, typename Execute>
std::pair<const CLI::App*, std::function<int()>> Command(
    CLI::App& app, CLI::App* (*declare)(CLI::App&, Arguments&), Execute execute) {
  const auto arguments = std::make_shared<Arguments>();
  return {declare(app, *arguments), [=] { return ExitStatus(execute(*arguments)); }};
}

template <typename Execute>
auto WithProgress(Execute execute) {
  return [execute](const auto& arguments) {
    const ProgressMeter meter;
    return execute(arguments);
  };
}

symbols::ServerPolicy ServerPolicyFor(const std::string& command) {
  symbols::ServerPolicy policy{.warn = PrintWarning};
  // Asking servers is what it is for, and they take a while to unpack a large package.
  if (command == "symbolize") policy.silence = std::chrono::seconds(15);
  // Clients and traces are waiting for its recordings to end.
  if (command == "daemon") {
    policy.at_end = std::chrono::seconds(1);
    policy.heeds_timeout_at_end = false;
  }
  return policy;
}

}  // namespace

int RunCommandLine(std::vector<std::string> words) {
  CLI::App app("dowse finds where a Linux program's memory and time go.", "dowse");
  app.set_version_flag("--version", "dowse " DOWSE_VERSION);
  app.require_subcommand(1);
  RunArguments run_arguments;
  const CLI::App* run = DeclareRun(app, run_arguments);
  const std::vector others{Command(app, DeclareAttach, Attach),
                           Command(app, DeclareSnapshot, WithProgress(Snapshot)),
                           Command(app, DeclareReport, WithProgress(Report)),
                           Command(app, DeclareLeaks, WithProgress(Leaks)),
                           Command(app, DeclareDiff, WithProgress(Diff)),
                           Command(app, DeclareCheck, WithProgress(Check)),
                           Command(app, DeclareSql, WithProgress(Sql)),
                           Command(app, DeclareView, View),
                           Command(app, DeclareTop, Top),
                           Command(app, DeclareExport, WithProgress(Export)),
                           Command(app, DeclareImport, WithProgress(Import)),
                           Command(app, DeclareSymbolize, WithProgress(Symbolize)),
                           Command(app, DeclareDaemon, Daemon),
                           Command(app, DeclareCtl, Ctl),
                           Command(app, DeclarePull, WithProgress(Pull)),
                           Command(app, DeclareDoctor, Doctor)};

  AddExamples(app);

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
  symbols::SetServerPolicy(ServerPolicyFor(name));
  for (const auto& [other, execute] : others) {
    if (other->parsed()) return execute();
  }
  run_arguments.command = std::move(command);
  return Run(run_arguments);
}

}  // namespace dowse::cli
