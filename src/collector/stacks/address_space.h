// One process's modules, followed through loads and unloads.
#pragma once

#include <absl/container/flat_hash_set.h>

#include <cstdint>
#include <memory>
#include <vector>

#include "collector/output/module_table.h"
#include "collector/output/renumbering.h"
#include "unwind/unwinder.h"
#include "wire/records.h"

namespace dowse::collector {

inline constexpr size_t kMaxModulesPerProcess = 16384;

class AddressSpace {
 public:
  using Mappings = std::vector<unwind::Mapping>;

  // Displaces whatever it overlaps. False if the record makes no sense.
  bool Load(const wire::ModuleRecord& record, const FoundModule& module);
  void Unload(uint64_t address) { Remove(address, address + 1); }

  const unwind::Mapping* At(uint64_t address) const {
    return unwind::MappingAt(*mappings_, address);
  }

  // As they are now. Later changes leave the result as it is.
  std::shared_ptr<const Mappings> Snapshot() const { return mappings_; }

  // For a new file. It also lets go of unloaded binaries, which ends all earlier snapshots.
  void CarryOver(Renumbering& renumbering);

 private:
  Mappings& Remove(uint64_t start, uint64_t end);

  std::shared_ptr<Mappings> mappings_ = std::make_shared<Mappings>();
  absl::flat_hash_set<std::shared_ptr<OpenBinary>> binaries_;  // Snapshots point into these.
};

}  // namespace dowse::collector
