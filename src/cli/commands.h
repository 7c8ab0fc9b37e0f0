// The subcommands and their arguments.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/status.h"

namespace dowse::cli {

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
  std::string heap = "malloc";
  std::string focus;
  std::vector<std::string> skips;
  std::vector<std::string> labels;
};

struct RunArguments {
  std::vector<std::string> command;
  std::optional<std::string> output;
  std::optional<std::string> duration;
  std::string interval = "auto";
  std::string buffer = "1M";
  std::string when_full = "wait";
  std::optional<std::string> cpu;
  std::optional<std::string> wall;
  std::vector<std::string> threads;
  uint64_t seed = 0;
  bool no_heap = false;
  bool no_callchain = false;
  bool exact = false;
  bool quiet = false;
  bool no_children = false;
  bool wait_children = false;
};
int Run(const RunArguments& arguments);

struct ReportArguments {
  std::string file;
  SelectionArguments selection;
  std::string by = "site";
  std::optional<size_t> top;
  std::optional<std::string> extract;
  bool events = false;
  bool histograms = false;
  bool json = false;
};
Status Report(const ReportArguments& arguments);

struct ExportArguments {
  std::string file;
  SelectionArguments selection;
  std::string format;
  std::string output;
};
Status Export(const ExportArguments& arguments);

struct SymbolizeArguments {
  std::string file;
  std::vector<std::string> debug_directories;
};
Status Symbolize(const SymbolizeArguments& arguments);

}  // namespace dowse::cli
