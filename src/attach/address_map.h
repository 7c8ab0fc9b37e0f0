// The programs and libraries in another process, and what injection needs from its libc.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "base/status.h"
#include "process/loaded_image.h"
#include "process/mappings.h"
#include "unwind/unwinder.h"

namespace dowse::attach {

// Before 2.34, the first three are private functions much like those, and there is no dlerror.
struct Libc {
  uint64_t dladdr = 0;
  uint64_t dlopen = 0;
  uint64_t dlsym = 0;
  uint64_t dlerror = 0;
  uint64_t errno_location = 0;
  uint64_t register_atfork = 0;
  uint64_t signal_return = 0;
  process::AddressRange walks_libraries;  // Holds a lock of the loader's while it calls out.
  int64_t dlerror_from_errno = 0;
  std::vector<process::AddressRange> locks_mutex;  // In libc, and in libpthread if that is apart.
};

enum class Role : uint8_t { kOther, kLibc, kLoader, kAgent, kAllocator, kProgramWithAllocator };

// Unwind tables by file, for all the processes of one sweep.
using TableCache = std::map<std::string, std::unique_ptr<unwind::CallFrames>>;

class AddressMap {
 public:
  static Result<AddressMap> Of(pid_t tid, TableCache& cache);

  // For any program. Of `libc`, it has at most `signal_return`.
  static AddressMap WithoutLibc(pid_t tid, TableCache& cache);

  const process::Memory& memory() const { return memory_; }
  const Libc& libc() const { return libc_; }
  std::span<const unwind::Mapping> mappings() const { return mappings_; }
  Role RoleOf(const unwind::Mapping* mapping) const {
    return mapping != nullptr ? objects_[mapping->module].role : Role::kOther;
  }

  // The entry of the agent that the process has, or zero.
  uint64_t AgentEntry() const;

  // Null if nothing was there when the map was read.
  const process::Region* RegionAt(uint64_t address) const;
  const process::Region* MainStack() const;

  // Whether there was code there when the map was read.
  bool Knows(uint64_t address) const;

  // This reads files, so do it while the process runs. False if there is nothing to unwind by.
  bool OpenTables(const unwind::Mapping& mapping);

 private:
  struct Object {
    process::Region region;
    process::LoadedImage image;
    Role role;
  };

  AddressMap(pid_t tid, TableCache& cache) : tid_(tid), cache_(&cache), memory_(tid) {}
  void ReadObjects();
  Role FindRole(const process::Region& region, const process::LoadedImage& image) const;
  Status FindLibc();

  pid_t tid_;
  TableCache* cache_;
  process::Memory memory_;
  std::vector<process::Region> regions_;
  std::vector<Object> objects_;
  std::vector<unwind::Mapping> mappings_;
  Libc libc_;
};

}  // namespace dowse::attach
