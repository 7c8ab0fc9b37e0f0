// Finds the modules that no agent has announced, by what /proc says.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <memory>
#include <vector>

#include "collector/common/clock.h"
#include "collector/output/module_table.h"
#include "collector/stacks/address_space.h"
#include "process/mappings.h"

namespace dowse::collector {

class ModuleFinder {
 public:
  explicit ModuleFinder(ModuleTable& table) : table_(table) {}

  // What was known stays if the process has gone.
  void ReadRegions(pid_t pid);
  void ForgetRegions() { regions_.clear(); }
  bool HasRegionAt(uint64_t address) const;

  // Adds the module at that address to `modules`. Each region is tried once.
  bool Learn(pid_t pid, uint64_t address, AddressSpace& modules);

 private:
  size_t IndexAt(uint64_t address) const;

  ModuleTable& table_;
  std::vector<process::Region> regions_;
};

// A process's announced modules, and those that only /proc tells of. Nothing says when one of the
// latter is unloaded, so they are soon forgotten.
class AllModules {
 public:
  AllModules(const AddressSpace& announced, ModuleTable& table, const Clock& clock)
      : announced_(announced), clock_(clock), finder_(table) {}

  // Call this before the others. It may end earlier snapshots.
  void Refresh();
  void Forget();

  // Whether there is a module at that address. Generated code costs no reading of /proc, once its
  // region is known.
  bool Find(pid_t tid, uint64_t address);

  const unwind::Mapping* At(uint64_t address) const { return modules_.At(address); }
  std::shared_ptr<const AddressSpace::Mappings> Snapshot() const { return modules_.Snapshot(); }

 private:
  const AddressSpace& announced_;
  const Clock& clock_;
  AddressSpace modules_;
  std::shared_ptr<const AddressSpace::Mappings> followed_;  // What was announced then.
  ModuleFinder finder_;
  uint64_t followed_ns_ = 0;
  uint64_t next_reading_ns_ = 0;
};

}  // namespace dowse::collector
