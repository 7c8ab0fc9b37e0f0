// Makes the plans for a recording's modules, once for each file.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <memory>
#include <string>
#include <vector>

#include "elf/binary.h"
#include "patching/pool.h"
#include "wire/patches.h"

namespace dowse::patching {

struct Plan;

class Planner {
 public:
  explicit Planner(std::vector<Pool> pools) : pools_(std::move(pools)) {}

  // Adds the plans of a module that is loaded at `bias`. False if they do not all fit.
  bool AddPlans(const std::shared_ptr<const elf::Binary>& file, bool is_executable, uint64_t bias,
                bool wants_escapes, wire::PatchPlans& plans);

 private:
  using Plans = std::shared_ptr<const std::vector<Plan>>;

  Plans Make(const std::shared_ptr<const elf::Binary>& file, bool is_executable,
             bool wants_escapes) const;

  const std::vector<Pool> pools_;
  absl::flat_hash_map<std::string, Plans> known_;
};

}  // namespace dowse::patching
