// Finds the file behind each module that a process announces, and opens it once for all processes.
#pragma once

#include <absl/container/flat_hash_map.h>
#include <sys/types.h>

#include <memory>
#include <string>
#include <vector>

#include "base/ids.h"
#include "capture/capture.pb.h"
#include "capture/ids.h"
#include "elf/binary.h"
#include "unwind/call_frames.h"
#include "wire/records.h"

namespace dowse::collector {

struct OpenBinary {
  explicit OpenBinary(const std::shared_ptr<const elf::Binary>& opened)
      : file(opened), call_frames(opened) {}

  std::shared_ptr<const elf::Binary> file;
  unwind::CallFrames call_frames;
};

struct FoundModule {
  capture::ModuleId id{};
  std::shared_ptr<OpenBinary> binary;  // Null if no file matches.
};

class ModuleTable {
 public:
  struct Module {
    capture::proto::Module row;
    std::string key;  // Its build id, or else its file. Empty for generated code.
    std::shared_ptr<OpenBinary> binary;
  };
  using Modules = Table<capture::ModuleId, Module>;

  // New modules are added to `update`.
  explicit ModuleTable(capture::proto::Update& update) : update_(update) {}

  // `executable` is the process's own file, which may have no name any more.
  FoundModule Find(pid_t pid, int executable, const wire::ModuleRecord& record);

  // For a module that no agent has announced. `record` has its start, and gets the rest.
  FoundModule FindMapped(pid_t pid, const std::string& path, ino_t inode,
                         wire::ModuleRecord& record);

  capture::ModuleId AddGeneratedCode() { return Add("", capture::kGeneratedCode, "", false); }
  capture::ModuleId PythonCode();
  bool IsGo(int executable);

  // Null if it is not open.
  OpenBinary* BinaryOf(capture::ModuleId module) const { return modules_[module].binary.get(); }
  std::shared_ptr<const elf::Binary> FileOf(capture::ModuleId module) const;

  // Bounds the open descriptors of a build that runs thousands of different programs.
  void CloseUnused();

  // For a new file. Forgets all modules, and returns them. One that is kept stays open for as long
  // as that file lasts, since the next may need its names again.
  Modules StartOver();
  capture::ModuleId Keep(Module module);

  uint64_t held_bytes() const;

 private:
  capture::ModuleId Add(std::string key, const std::string& path, const std::string& build_id,
                        bool is_executable, const std::string& distribution = "");

  capture::proto::Update& update_;
  Modules modules_;
  absl::flat_hash_map<std::string, capture::ModuleId> ids_;  // By key.
  std::vector<std::shared_ptr<OpenBinary>> kept_;
  absl::flat_hash_map<std::string, bool> is_go_;

  size_t opened_since_closing_ = 0;
};

}  // namespace dowse::collector
