// Finds the modules that no agent has announced, by what /proc says.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <vector>

#include "collector/address_space.h"
#include "process/mappings.h"

namespace dowse::collector {

class ModuleFinder {
 public:
  explicit ModuleFinder(Binaries& binaries) : binaries_(binaries) {}

  // What was known stays if the process has gone.
  void ReadRegions(pid_t pid);
  void ForgetRegions() { regions_.clear(); }
  bool HasRegionAt(uint64_t address) const;

  // Adds the module at that address to `modules`. Each region is tried once.
  bool Learn(pid_t pid, uint64_t address, AddressSpace& modules);

 private:
  size_t IndexAt(uint64_t address) const;

  Binaries& binaries_;
  std::vector<process::Region> regions_;
};

}  // namespace dowse::collector
