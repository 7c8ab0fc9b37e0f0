#include "agent/patching/patches.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "agent/hooks/next_allocator.h"
#include "agent/hooks/old_block_watch.h"
#include "agent/lifecycle.h"
#include "agent/linking/loader.h"
#include "agent/linking/page_protections.h"
#include "agent/patching/site_hooks.h"
#include "agent/patching/trampolines.h"
#include "agent/state.h"

namespace dowse::agent {
namespace {

using wire::PatchPurpose;
using wire::PatchState;

constexpr uint64_t kJumpMask = (uint64_t{1} << 8 * arch::kJumpBytes) - 1;
constexpr uint64_t kLongestGateMicroseconds = 2'000'000;  // The tracer may have been killed.

constinit std::array<wire::AllocatorFacts, wire::kMaxPatchedAllocators> allocators{};
constinit uint32_t allocator_count = 0;
constinit wire::PendingPatches* pending = nullptr;

uint64_t JumpOf(const PatchedSite& site) {
  return arch::JumpCode(site.address(), site.trampoline());
}

uint64_t OriginalCodeOf(const PatchedSite& site) {
  return Load(reinterpret_cast<uintptr_t>(site.plan->moved.original.data())) & kJumpMask;
}

// The bytes at the start of patched functions.
class SiteCode {
 public:
  // Zero if they cannot be read.
  uint64_t Read(const PatchedSite& site) {
    return memory_.Read(WordOf(site)).value_or(0) >> ShiftOf(site) & kJumpMask;
  }

  bool Write(const link_map& module, const PatchedSite& site, uint64_t code) {
    const uint64_t word = memory_.Read(WordOf(site)).value_or(0);
    if (Read(site) == code) return true;
    const bool is_written =
        memory_.Replace(LoadedObject(module), WordOf(site), word,
                        (word & ~(kJumpMask << ShiftOf(site))) | code << ShiftOf(site));
    if (is_written) arch::SyncCode(site.address(), arch::kJumpBytes);
    return is_written;
  }

  // A debugger or another tool may have been there first.
  bool IsIntact(const PatchedSite& site) {
    const arch::MovedCode& moved = site.plan->moved;
    const auto* code = reinterpret_cast<const uint8_t*>(site.address());
    return Read(site) == JumpOf(site) ||
           (Read(site) == OriginalCodeOf(site) &&
            std::mismatch(code, code + moved.original_bytes, moved.original.begin()).first ==
                code + moved.original_bytes);
  }

 private:
  static uintptr_t WordOf(const PatchedSite& site) { return arch::WordAround(site.address()); }
  static uint64_t ShiftOf(const PatchedSite& site) { return 8 * (site.address() - WordOf(site)); }

  PageProtections memory_;
};

void PassCallsOn(const PatchSet& set) {
  for (size_t left = set.sites.size(); left != 0; --left)
    set.sites[left - 1].target = set.sites[left - 1].trampoline() + arch::kPassOffset;
}

void RestoreCode(const PatchSet& set, const link_map& module, SiteCode& code) {
  for (const PatchedSite& site : set.sites) {
    if (code.Read(site) == JumpOf(site)) code.Write(module, site, OriginalCodeOf(site));
  }
}

bool WriteJumps(const PatchSet& set, const link_map& module, SiteCode& code) {
  for (const PatchedSite& site : set.sites) {
    if (!code.Write(module, site, JumpOf(site))) return RestoreCode(set, module, code), false;
  }
  for (PatchedSite& site : set.sites) site.target = HookFor(site);
  return true;
}

void ListStore(const void* address, uint64_t value, uint32_t bytes) {
  pending->stores[pending->head.store_count++] = {reinterpret_cast<uintptr_t>(address), value, 0,
                                                  bytes};
}

bool ListForTracer(const PatchSet& set, SiteCode& code, size_t index) {
  constexpr size_t kOtherStores = 4;
  if (pending == nullptr) pending = MapPrivate<wire::PendingPatches>();
  if (pending == nullptr ||
      pending->head.store_count + 2 * set.sites.size() + kOtherStores > pending->stores.size())
    return false;
  pending->head.secret = inherited.config.secret;
  for (const PatchedSite& site : set.sites) {
    const arch::MovedCode& moved = site.plan->moved;
    for (const auto& [original, copy] : std::span(moved.steps).first(moved.step_count)) {
      if (original != 0 && original < arch::kJumpBytes)
        pending->moves[pending->head.move_count++] = {
            site.address() + original, site.trampoline() + arch::kMovedOffset + copy};
    }
    pending->stores[pending->head.store_count++] = {site.address(), JumpOf(site), code.Read(site),
                                                    arch::kJumpBytes, true};
  }
  for (const PatchedSite& site : set.sites)
    ListStore(&site.target, HookFor(site), sizeof site.target);
  for (const auto* facts : {&allocators[index], &session.shared->patches.allocators[index]})
    ListStore(&facts->state, static_cast<uint8_t>(PatchState::kHooked), sizeof facts->state);
  if (set.plan.facts.purpose != PatchPurpose::kEscapes) return true;
  // Its other hooks are in place, and would record blocks whose frees still escape.
  session.samples_from = Now() + kLongestGateMicroseconds * inherited.config.ticks_per_microsecond;
  pending->head.gate = reinterpret_cast<uintptr_t>(&session.samples_from);
  ListStore(&inherited.unhooked_slots, 0, sizeof inherited.unhooked_slots);
  ListStore(&session.shared->header.unhooked_slots, 0, sizeof inherited.unhooked_slots);
  return true;
}

PatchState Apply(const wire::PatchPlan& plan, const link_map* module, Writer writer, size_t index) {
  if (plan.site_count == 0) return PatchState::kRefused;
  if (module == nullptr || module->l_addr != plan.bias) return PatchState::kChanged;
  PatchSet* set = TrampolinesFor(plan);
  if (set == nullptr) return PatchState::kNoRoom;
  SiteCode code;
  for (const PatchedSite& site : set->sites) {
    if (!code.IsIntact(site)) return PatchState::kChanged;
    if (site.plan->moved.forges_return && arch::HasShadowStack()) return PatchState::kProtected;
  }
  if (writer == Writer::kTracer && !ListForTracer(*set, code, index)) return PatchState::kNoRoom;
  if (writer == Writer::kAgent && !WriteJumps(*set, *module, code)) return PatchState::kProtected;
  set->module = module;
  if (plan.facts.purpose != PatchPurpose::kPool) {
    WithoutOldBlockWatch(BindAllocator);
    AddToOldBlockWatch(set->sites[0].usable_size != nullptr, plan.facts.owns_malloc);
  }
  return writer == Writer::kAgent ? PatchState::kHooked : PatchState::kWaiting;
}

// Its library may have been loaded afresh, with the same link_map.
bool IsStillLoaded(const PatchSet& set, SiteCode& code) {
  bool is_listed = false;
  ForEachObject([&](const link_map& map) { is_listed |= &map == set.module; });
  const PatchedSite& site = set.sites[0];
  const bool is_waiting = site.target == site.trampoline() + arch::kPassOffset;
  return is_listed && set.module.load()->l_addr == set.plan.bias &&
         (is_waiting || code.Read(site) == JumpOf(site));
}

}  // namespace

void Patch(const wire::PatchPlan& plan, const link_map* module, Writer writer) {
  const auto is_same = [&plan](const wire::AllocatorFacts& facts) {
    return std::strcmp(facts.name.data(), plan.facts.name.data()) == 0 &&
           std::strcmp(facts.module.data(), plan.facts.module.data()) == 0;
  };
  const auto known = std::span(allocators).first(allocator_count);
  const size_t index = std::ranges::find_if(known, is_same) - known.begin();
  if (index == allocators.size()) return NoteBypass();
  allocators[index] = plan.facts;
  allocators[index].state = Apply(plan, module, writer, index);
  allocator_count = std::max<uint32_t>(allocator_count, index + 1);
  DescribePatches(*session.shared);
}

const wire::PendingPatches* PatchesForTracer() {
  return pending != nullptr && pending->head.store_count != 0 ? pending : nullptr;
}

void RemovePatches(Reach reach) {
  if (pending != nullptr) Discard(pending, sizeof *pending);
  allocator_count = 0;
  if (FirstPatchSet() == nullptr) return;
  const auto remove = [reach] {
    SiteCode code;
    for (PatchSet* set = FirstPatchSet(); set != nullptr; set = set->next) {
      const link_map* module = set->module;
      if (module == nullptr) continue;
      PassCallsOn(*set);
      if (reach == Reach::kWithoutLock && !IsPermanent(module)) continue;
      if (IsPermanent(module) || ModuleAt(set->sites[0].address()) == module)
        RestoreCode(*set, *module, code);
      set->module = nullptr;
    }
  };
  reach == Reach::kEveryLibrary ? WithLoaderLock(remove) : remove();
  WithoutOldBlockWatch(BindAllocator);
}

void ForgetUnloadedPatches() {
  SiteCode code;
  for (PatchSet* set = FirstPatchSet(); set != nullptr; set = set->next) {
    if (set->module == nullptr || IsPermanent(set->module) || IsStillLoaded(*set, code)) continue;
    PassCallsOn(*set);
    set->module = nullptr;
  }
}

bool IsPatched(const link_map& module) {
  const PatchSet* set = FirstPatchSet();
  while (set != nullptr && set->module != &module) set = set->next;
  return set != nullptr;
}

void DescribePatches(wire::SharedMemory& shared) {
  std::copy_n(allocators.begin(), allocator_count, shared.patches.allocators.begin());
  shared.header.allocator_count = allocator_count;
  if (std::ranges::count(std::span(allocators).first(allocator_count), PatchPurpose::kBuiltIn,
                         [](const auto& facts) { return facts.purpose; }) != 0)
    shared.header.has_other_allocator = 1;
}

}  // namespace dowse::agent
