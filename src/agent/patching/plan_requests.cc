#include "agent/patching/plan_requests.h"

#include <algorithm>
#include <array>

#include "agent/linking/libc.h"
#include "agent/linking/loader.h"
#include "agent/patching/patches.h"
#include "agent/state.h"
#include "agent/transport/backpressure.h"
#include "agent/transport/scoped_writer.h"

namespace dowse::agent {
namespace {

constinit uint16_t last_ticket = 0;

// Libraries that were asked about in vain during this recording, by a hash of their paths.
constinit std::array<uint64_t, 256> settled{};

uint64_t MarkOf(const link_map& map) { return wire::HashOf(map.l_name) ^ inherited.config.secret; }
uint64_t& SettledSlotOf(const link_map& map) {
  return settled[(MarkOf(map) >> 8U) % settled.size()];
}

bool MayHoldAllocator(const link_map& map) {
  const LoadedObject object(map);
  if (wire::IsAllocatorLibrary(object.library_name())) return false;
  if (&map == &ExecutableMap() &&
      (inherited.has_own_allocator || session.pid == inherited.config.launched_pid))
    return true;
  const auto is_exported = [&](const char* name) { return object.FindFunction(name) != nullptr; };
  return std::ranges::any_of(wire::kAllocatorMarks, is_exported) ||
         (std::ranges::count(object.segments(), PT_TLS, &Elf64_Phdr::p_type) != 0 &&
          object.Imports("madvise"));
}

bool Request(const link_map& map, uint16_t ticket) {
  const ScopedWriter writer;
  return writer.get() != nullptr &&
         WriteModule(*writer.get(), wire::RecordKind::kPatchRequest, map, ticket);
}

void RequestAndPatch(const link_map& map) {
  last_ticket = last_ticket % UINT16_MAX + 1;
  if (!Request(map, last_ticket) || !AwaitPlans(last_ticket)) return;
  session.shared->patches.answer.ForEach(
      [&map](const wire::PatchPlan& plan) { Patch(plan, &map, Writer::kAgent); });
}

}  // namespace

bool MayNeedPatches(const link_map& map) {
  return inherited.config.ignores_heap == 0 && &map != &AgentMap() && &map != LoaderMap() &&
         SettledSlotOf(map) != MarkOf(map) &&
         (inherited.config.has_pools != 0 || MayHoldAllocator(map));
}

void PatchAtStart() {
  ForEachObject([](const link_map& map) {
    if (!MayNeedPatches(map)) return;
    IsOnlyThread() ? RequestAndPatch(map) : static_cast<void>(Request(map, 0));
  });
}

void PatchNewLibrary(const link_map& map) {
  ForgetUnloadedPatches();
  if (IsPatched(map)) return;
  RequestAndPatch(map);
  if (!IsPatched(map)) SettledSlotOf(map) = MarkOf(map);
}

void PatchRunning(const wire::PatchPlans* plans) {
  if (plans != nullptr && inherited.config.ignores_heap == 0) {
    plans->ForEach([](const wire::PatchPlan& plan) {
      if (plan.is_only_if_needed && inherited.unhooked_slots == 0) return;
      const uintptr_t inside = plan.site_count != 0 ? plan.bias + plan.sites()[0].address : 0;
      Patch(plan, ModuleAt(inside), Writer::kTracer);
    });
  }
  ForEachObject([](const link_map& map) {
    if (!IsPatched(map) && MayNeedPatches(map)) Request(map, 0);
  });
}

}  // namespace dowse::agent
