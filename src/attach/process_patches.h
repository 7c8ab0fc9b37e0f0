// The patches that an attach brings along for one process.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <memory>
#include <string_view>
#include <vector>

#include "patching/planner.h"
#include "process/loaded_image.h"

namespace dowse::attach {

struct LoadedFile {
  std::shared_ptr<const elf::Binary> file;
  uint64_t bias = 0;
};

class ProcessPatches {
 public:
  ProcessPatches() = default;

  // This reads only files, so it needs no right to trace the process.
  ProcessPatches(pid_t tid, patching::Planner& planner);

  const wire::PatchPlans& plans() const { return *plans_; }
  const std::vector<LoadedFile>& files() const { return files_; }

  // The code of an allocator that is the program's malloc. Empty unless all of it is known.
  const std::vector<process::AddressRange>& malloc_code() const { return malloc_code_; }

  // A shared allocator is patched only if the program has copied a pointer to it. This looks for
  // one among the words.
  void LookForCopies(std::string_view memory);
  bool wants_copies() const { return !escapes_.empty(); }

 private:
  std::unique_ptr<wire::PatchPlans> plans_ = std::make_unique<wire::PatchPlans>();
  std::vector<LoadedFile> files_;
  std::vector<process::AddressRange> malloc_code_;
  std::vector<uint64_t> escapes_;  // The shared allocators' entry points, in order.
};

}  // namespace dowse::attach
