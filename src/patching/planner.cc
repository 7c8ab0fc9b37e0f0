#include "patching/planner.h"

#include <algorithm>

#include "patching/allocators.h"
#include "patching/pool_functions.h"

namespace dowse::patching {
namespace {

// The agent builds a plan's trampolines once, and knows them again by this.
uint64_t KeyOf(const Plan& plan, const elf::Binary& file) {
  std::string text =
      fmt::format("{} {} {}", file.build_id(), plan.head.facts.name.data(), plan.head.pool);
  for (const auto& [function, address, entry, moved, is_alone] : plan.sites) {
    text += fmt::format(" {} {} {} {} {}", address, static_cast<int>(entry.shape), entry.size,
                        entry.count, entry.block);
    text.append(reinterpret_cast<const char*>(&moved.code), sizeof moved.code);
  }
  return std::hash<std::string>()(text);
}

}  // namespace

Planner::Plans Planner::Make(const std::shared_ptr<const elf::Binary>& file, bool is_executable,
                             bool wants_escapes) const {
  auto plans = std::make_shared<std::vector<Plan>>();
  Module module(file, is_executable);
  // An old loader exports a malloc, which it uses only until libc is there.
  if (module.Exports("dowse_agent_obey") || module.Exports("_dl_debug_state")) return plans;
  std::optional<Plan> escapes;
  if (wants_escapes && !is_executable && module.Exports("malloc") && module.Exports("free"))
    escapes = PlanForEscapes(module);
  const bool may_hold_allocator =
      is_executable ||
      (module.MayHoldAllocator() && !wire::IsAllocatorLibrary(module.library_name()));
  if (may_hold_allocator || !pools_.empty()) module.ReadAllSymbols();
  if (may_hold_allocator) *plans = PlanBuiltInAllocators(module);
  if (escapes && plans->empty()) plans->push_back(*escapes);

  for (size_t index = 0; index < pools_.size(); ++index) {
    Functions taken;
    for (const Plan& plan : *plans) {
      for (const wire::PatchSite& site : plan.sites) taken.insert(site.address);
    }
    if (std::optional<Plan> plan = PlanPool(module, pools_[index], taken)) {
      plan->head.pool = index;
      plans->push_back(*std::move(plan));
    }
  }
  for (Plan& plan : *plans) plan.head.key = KeyOf(plan, *file);
  return plans;
}

bool Planner::AddPlans(const std::shared_ptr<const elf::Binary>& file, bool is_executable,
                       uint64_t bias, bool wants_escapes, wire::PatchPlans& plans) {
  constexpr size_t kMostFiles = 4096;
  if (known_.size() >= kMostFiles) known_.clear();
  Plans& known =
      known_[fmt::format("{} {} {}", elf::FileIdentity(file->fd()), is_executable, wants_escapes)];
  if (known == nullptr) known = Make(file, is_executable, wants_escapes);
  return std::ranges::all_of(*known, [&](const Plan& plan) { return plan.AppendTo(plans, bias); });
}

}  // namespace dowse::patching
