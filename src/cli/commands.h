// The subcommands and their arguments.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/status.h"
#include "capture/stack_folder.h"
#include "daemon/request.h"
#include "recording/arguments.h"

namespace dowse::cli {

inline constexpr int kExitCheckFailed = 1;
inline constexpr int kExitError = 2;
inline constexpr int kExitRunFailed = 125;
inline constexpr int kExitCannotExecute = 126;
inline constexpr int kExitNotFound = 127;

// As typed. arguments.h checks and converts them.
struct SelectionArguments {
  std::optional<std::string> metric;
  std::optional<std::string> at;
  std::optional<std::string> from;
  std::optional<std::string> to;
  std::vector<int32_t> pids;
  std::vector<std::string> threads;
  std::optional<std::string> heap;
  std::string focus;
  std::vector<std::string> skips;
  std::vector<std::string> keeps;
  std::vector<std::string> labels;
  capture::InterpreterFrames interpreter_frames{};
};

struct RecordArguments {
  recording::Arguments recording;
  std::optional<std::string> output;
  bool quiet = false;
};

struct RunArguments : RecordArguments {
  std::vector<std::string> command;
  bool wait_children = false;
  bool sysprof = false;
};
int Run(const RunArguments& arguments);

Status Attach(const RecordArguments& arguments);

struct DaemonArguments {
  recording::Arguments recording;
  std::optional<std::string> socket;
  std::string directory = ".";
  std::string rotate_after = "1h";
  std::optional<std::string> rotate_size;
  std::string max_disk = "2G";
  bool perfetto = false;
  std::optional<std::string> listen;
  std::optional<std::string> token_file;
  bool no_token = false;
  std::optional<std::string> push;
  std::optional<std::string> credentials;
  std::string max_unsent = "256M";
  std::optional<std::string> host;
  std::string service;
  std::vector<std::string> labels;
};
Status Daemon(DaemonArguments arguments);

struct PullArguments {
  std::string url;
  std::optional<std::string> credentials;
  std::string service;
  std::string since = "1h";
  std::string until = "0";
  std::vector<std::string> hosts;
  std::vector<std::string> labels;
  std::string output;
};
Status Pull(const PullArguments& arguments);

struct CtlArguments {
  daemon::Request request;
  std::optional<std::string> socket;
  bool json = false;
};
Status Ctl(CtlArguments arguments);

// Returns whether all that was checked will work.
Result<bool> Doctor(std::optional<int32_t> pid);

struct ReportArguments {
  std::string file;
  SelectionArguments selection;
  std::string by = "site";
  std::optional<size_t> top;
  std::optional<std::string> extract;
  std::optional<std::string> tree;
  double least_percent = 1;
  bool events = false;
  bool histograms = false;
  bool json = false;
};
Status Report(const ReportArguments& arguments);
Status ReportFrom(const ReportArguments& arguments, const std::string& copy_of_file);

struct SnapshotArguments {
  std::optional<int32_t> pid;
  std::optional<std::string> core;
  std::optional<std::string> output;
  std::vector<std::string> debug_directories;
  std::optional<size_t> top;
  bool stops = false;
  bool json = false;
};
Status Snapshot(const SnapshotArguments& arguments);

struct LeaksArguments {
  std::string file;
  SelectionArguments selection;
  std::vector<std::string> suppressions;
  std::optional<size_t> top;
  bool stacks = false;
  bool json = false;
};
Status Leaks(const LeaksArguments& arguments);

struct DiffArguments {
  std::string before;
  std::string after;
  SelectionArguments selection;
  std::optional<size_t> top;
  bool json = false;
};
Status Diff(const DiffArguments& arguments);

struct CheckArguments {
  std::string file;
  SelectionArguments selection;
  std::optional<std::string> max_peak;
  std::optional<std::string> max_rss;
  std::optional<std::string> max_lost;
  std::optional<std::string> max_allocations;
  std::optional<std::string> baseline;
  std::string max_increase = "5%";
  std::vector<std::string> suppressions;
  bool json = false;
};
// Returns whether the capture has passed.
Result<bool> Check(const CheckArguments& arguments);

struct SqlArguments {
  std::string file;
  std::string query;
  capture::InterpreterFrames interpreter_frames{};
  bool json = false;
};
Status Sql(const SqlArguments& arguments);

struct ViewArguments {
  std::string file;
  SelectionArguments selection;
  std::optional<std::string> baseline;
  std::vector<std::string> source_roots;
  uint16_t port = 0;
  bool no_browser = false;
};
Status View(const ViewArguments& arguments);

struct TopArguments {
  std::string target;
  recording::Arguments recording;
};
Status Top(const TopArguments& arguments);

inline constexpr const char* kPageFormat = "html";  // The rest are in formats/export.h.

struct ExportArguments {
  std::string file;
  SelectionArguments selection;
  std::string format;
  std::optional<std::string> baseline;
  std::string output;
};
Status Export(const ExportArguments& arguments);

struct ImportArguments {
  std::string file;
  std::string output;
};
Status Import(const ImportArguments& arguments);

struct SymbolizeArguments {
  std::string file;
  std::vector<std::string> debug_directories;
};
Status Symbolize(const SymbolizeArguments& arguments);

}  // namespace dowse::cli
