// Declares each command's options to the parser.
#pragma once

#include <CLI/CLI.hpp>

#include "cli/commands.h"

namespace dowse::cli {

CLI::App* DeclareRun(CLI::App& app, RunArguments& arguments);
CLI::App* DeclareAttach(CLI::App& app, RecordArguments& arguments);
CLI::App* DeclareReport(CLI::App& app, ReportArguments& arguments);
CLI::App* DeclareExport(CLI::App& app, ExportArguments& arguments);
CLI::App* DeclareImport(CLI::App& app, ImportArguments& arguments);
CLI::App* DeclareSymbolize(CLI::App& app, SymbolizeArguments& arguments);
CLI::App* DeclareDaemon(CLI::App& app, DaemonArguments& arguments);
CLI::App* DeclareCtl(CLI::App& app, CtlArguments& arguments);
CLI::App* DeclareDoctor(CLI::App& app, std::optional<int32_t>& pid);

}  // namespace dowse::cli
