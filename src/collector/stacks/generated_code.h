// Frames and names for one process's code outside every module. Names come from the event API or
// from /tmp/perf-PID.map, which JIT compilers write.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <ctime>
#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "base/files.h"
#include "capture/stack_tree.h"
#include "collector/output/generated_names.h"
#include "collector/output/module_table.h"
#include "collector/output/renumbering.h"

namespace dowse::collector {

class GeneratedCode {
 public:
  // `launched` is when dowse started the command, unless it attached to the process.
  GeneratedCode(pid_t pid, std::optional<time_t> launched, ModuleTable& modules,
                capture::StackTree& tree, GeneratedNames& names)
      : pid_(pid), launched_(launched), modules_(modules), tree_(tree), names_(names) {}

  capture::FrameId FrameAt(uint64_t address);

  // Displaces whatever it overlaps.
  void Name(uint64_t start, uint64_t size, std::string_view name);

  // Takes in what has been added to the map file. It does nothing until there is a frame.
  void ReadMapFile();

  // A line of that file: START SIZE NAME.
  void NameFromLine(std::string_view line);

  // For a new file, once all of the process's stacks have been kept.
  void CarryOver(Renumbering& renumbering);

  uint64_t held_bytes() const;

 private:
  struct Range {
    uint64_t end;
    std::string name;
    capture::FrameId frame{};
  };

  Range* RangeAt(uint64_t address);
  void OpenMapFile();

  pid_t pid_;
  std::optional<time_t> launched_;
  ModuleTable& modules_;
  capture::StackTree& tree_;
  GeneratedNames& names_;
  pid_t own_pid_ = pid_;  // As the process knows it.
  uid_t owner_ = geteuid();
  capture::ModuleId module_{};
  std::map<uint64_t, Range> ranges_;
  uint64_t name_bytes_ = 0;  // In those.
  std::map<uint64_t, capture::FrameId> unnamed_;
  time_t born_ = 0;
  UniqueFd map_file_;
  std::string unfinished_line_;
};

}  // namespace dowse::collector
