#include "agent/patching/trampolines.h"

#include <algorithm>
#include <cstring>

#include "agent/system.h"

namespace dowse::agent {
namespace {

constexpr size_t kMostSets = 256;  // A library may be loaded again and again, at new addresses.

constinit std::atomic<PatchSet*> first_set = nullptr;
constinit size_t set_count = 0;

// Below the module, since the break and the stack grow into what lies above.
uintptr_t MapNear(uintptr_t address, size_t bytes) {
  constexpr uintptr_t kStep = 1 << 20;
  for (uintptr_t distance = 0; distance < std::min(arch::kJumpReach, address); distance += kStep) {
    // The kernel's own choice comes first. It takes a wish only if that is free.
    const uintptr_t wish = distance == 0 ? 0 : (address - distance) & ~(kStep - 1);
    const auto start = reinterpret_cast<uintptr_t>(MapPrivate<std::byte>(bytes, wish));
    if (start == 0 || start - address + arch::kJumpReach < 2 * arch::kJumpReach) return start;
    SystemCall(SYS_munmap, start, bytes);
  }
  return 0;
}

PatchSet* Build(const wire::PatchPlan& plan) {
  const size_t code_bytes = WholePages(plan.site_count * arch::kTrampolineBytes);
  const size_t set_bytes = sizeof(PatchSet) + plan.sites().size_bytes();
  const size_t bytes = code_bytes + set_bytes + plan.site_count * sizeof(PatchedSite);
  const uintptr_t code = MapNear(plan.bias + plan.sites()[0].address, bytes);
  if (code == 0) return nullptr;
  auto* set = reinterpret_cast<PatchSet*>(code + code_bytes);
  set->code = code;
  set->sites = {reinterpret_cast<PatchedSite*>(code + code_bytes + set_bytes), plan.site_count};
  std::memcpy(&set->plan, &plan, plan.bytes());
  bool is_sound = true;
  for (size_t i = 0; i < plan.site_count; ++i) {
    PatchedSite& site = set->sites[i];
    auto* trampoline = reinterpret_cast<uint8_t*>(code + i * arch::kTrampolineBytes);
    site.original = trampoline + arch::kMovedOffset;
    site.target = site.trampoline() + arch::kPassOffset;
    site.usable_size = reinterpret_cast<size_t (*)(void*)>(set->Helper("malloc_usable_size"));
    site.set = set;
    site.plan = &set->plan.sites()[i];
    is_sound &= arch::WriteTrampoline(trampoline, site.address(), site.plan->moved, &site);
  }
  arch::SyncCode(code, code_bytes);
  if (is_sound && SystemCall(SYS_mprotect, code, code_bytes, PROT_READ | PROT_EXEC) == 0)
    return set;
  SystemCall(SYS_munmap, code, bytes);
  return nullptr;
}

}  // namespace

void* PatchSet::Helper(std::string_view name) const {
  const auto* found = std::ranges::find(wire::kHelperNames, name);
  const uint64_t address = plan.helpers[found - wire::kHelperNames.begin()];
  return address != 0 ? reinterpret_cast<void*>(plan.bias + address) : nullptr;
}

PatchSet* TrampolinesFor(const wire::PatchPlan& plan) {
  for (PatchSet* set = first_set; set != nullptr; set = set->next) {
    if (set->plan.key == plan.key && set->plan.bias == plan.bias) return set;
  }
  PatchSet* set = set_count < kMostSets ? Build(plan) : nullptr;
  if (set == nullptr) return nullptr;
  ++set_count;
  set->next = first_set;
  return first_set = set;
}

PatchSet* FirstPatchSet() { return first_set.load(std::memory_order_acquire); }

const PatchSet* PatchSetAt(const void* address) {
  const PatchSet* set = FirstPatchSet();
  while (set != nullptr && reinterpret_cast<uintptr_t>(address) - set->code >=
                               set->sites.size() * arch::kTrampolineBytes)
    set = set->next;
  return set;
}

uintptr_t OutOfTrampoline(uintptr_t address) {
  const PatchSet* set = PatchSetAt(reinterpret_cast<void*>(address));
  if (set == nullptr) return address;
  const PatchedSite& site = set->sites[(address - set->code) / arch::kTrampolineBytes];
  return site.address() + arch::OriginalOffsetOf(address - site.trampoline(), site.plan->moved);
}

void* PastPatch(void* function) {
  for (const PatchSet* set = FirstPatchSet(); set != nullptr; set = set->next) {
    if (set->module == nullptr || set->plan.facts.purpose == wire::PatchPurpose::kPool) continue;
    for (const PatchedSite& site : set->sites) {
      if (set->plan.bias + site.plan->function == reinterpret_cast<uintptr_t>(function))
        return site.original;
    }
  }
  return function;
}

bool IsInBuiltInAllocator(uintptr_t address) {
  for (const PatchSet* set = FirstPatchSet(); set != nullptr; set = set->next) {
    const auto ranges = std::span(set->plan.ranges).first(set->plan.range_count);
    const uintptr_t in_file = address - set->plan.bias;
    const auto range = std::ranges::lower_bound(ranges, in_file, {}, &wire::CodeRange::end);
    if (range != ranges.end() && range->start < in_file && set->module != nullptr) return true;
  }
  return false;
}

}  // namespace dowse::agent
