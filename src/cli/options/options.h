// Declares each command's options to the parser.
#pragma once

#include <CLI/CLI.hpp>

#include "cli/commands.h"

namespace dowse::cli {

template <typename T>
CLI::Option* AddRepeatable(CLI::App& command, const char* name, std::vector<T>& values,
                           const char* help) {
  return command.add_option(name, values, help)->allow_extra_args(false);
}

// The commands that record, in recording_options.cc.
CLI::App* DeclareRun(CLI::App& app, RunArguments& arguments);
CLI::App* DeclareAttach(CLI::App& app, RecordArguments& arguments);
CLI::App* DeclareTop(CLI::App& app, TopArguments& arguments);
CLI::App* DeclareDaemon(CLI::App& app, DaemonArguments& arguments);
CLI::App* DeclareCtl(CLI::App& app, CtlArguments& arguments);
CLI::App* DeclareDoctor(CLI::App& app, std::optional<int32_t>& pid);

// Those that work on files, in reading_options.cc.
CLI::App* DeclareSnapshot(CLI::App& app, SnapshotArguments& arguments);
CLI::App* DeclareReport(CLI::App& app, ReportArguments& arguments);
CLI::App* DeclareLeaks(CLI::App& app, LeaksArguments& arguments);
CLI::App* DeclareDiff(CLI::App& app, DiffArguments& arguments);
CLI::App* DeclareCheck(CLI::App& app, CheckArguments& arguments);
CLI::App* DeclareSql(CLI::App& app, SqlArguments& arguments);
CLI::App* DeclarePull(CLI::App& app, PullArguments& arguments);
CLI::App* DeclareView(CLI::App& app, ViewArguments& arguments);
CLI::App* DeclareExport(CLI::App& app, ExportArguments& arguments);
CLI::App* DeclareImport(CLI::App& app, ImportArguments& arguments);
CLI::App* DeclareSymbolize(CLI::App& app, SymbolizeArguments& arguments);

// Ends the help of every command with one, in examples.cc.
void AddExamples(CLI::App& app);

}  // namespace dowse::cli
