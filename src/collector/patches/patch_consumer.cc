#include "collector/patches/patch_consumer.h"

#include <fcntl.h>
#include <linux/futex.h>

#include <algorithm>
#include <cstring>

#include "arch/system_call.h"
#include "process/mappings.h"

namespace dowse::collector {
namespace {

namespace proto = capture::proto;
using wire::AllocatorFacts;
using wire::PatchState;

template <size_t Size>
std::string TextOf(const std::array<char, Size>& field) {
  return {field.data(), strnlen(field.data(), Size)};
}

void AddIfNew(const AllocatorFacts& allocator, std::vector<AllocatorFacts>& all) {
  const auto is_same = [&](const AllocatorFacts& other) {
    return other.name == allocator.name && other.is_in_executable == allocator.is_in_executable &&
           (allocator.is_in_executable != 0 || other.module == allocator.module);
  };
  if (all.size() < 2 * wire::kMaxPatchedAllocators && std::ranges::none_of(all, is_same))
    all.push_back(allocator);
}

std::string ProblemOf(const AllocatorFacts& allocator, bool was_running) {
  switch (allocator.state) {
    case PatchState::kWaiting:
      return was_running ? "its threads could not all be stopped. That takes ptrace, and a moment "
                           "when none is in a blocked write. Start it under `dowse run`"
                         : "its program could not wait for dowse as it started";
    case PatchState::kNoRoom:
      return "there is no executable memory to be had near it";
    case PatchState::kProtected:
      return "the process may not change its code";
    case PatchState::kChanged:
      return "its code is not as in the file. A debugger or another tool may have changed it";
    default:
      return TextOf(allocator.problem);
  }
}

}  // namespace

PatchConsumer::PatchConsumer(wire::SharedMemory& memory, ProcessModules& modules,
                             patching::Planner& planner, bool ignores_heap)
    : memory_(memory), modules_(modules), planner_(planner) {
  const int fd = modules.executable();
  if (ignores_heap || fd < 0) return;
  if (const auto file =
          elf::Binary::Open(UniqueFd(fcntl(fd, F_DUPFD_CLOEXEC, 0)), process::PathOf(fd)))
    Plan(file, /*is_executable=*/true, 0);
}

std::unique_ptr<wire::PatchPlans> PatchConsumer::Plan(
    const std::shared_ptr<const elf::Binary>& file, bool is_executable, uint64_t bias) {
  auto plans = std::make_unique_for_overwrite<wire::PatchPlans>();
  plans->pending = plans->used_bytes = 0;
  if (file != nullptr)
    planner_.AddPlans(file, is_executable, bias, /*wants_escapes=*/false, *plans);
  plans->ForEach([this](const wire::PatchPlan& plan) {
    AllocatorFacts allocator = plan.facts;
    allocator.state = plan.site_count != 0 ? PatchState::kWaiting : PatchState::kRefused;
    AddIfNew(allocator, found_);
  });
  return plans;
}

bool PatchConsumer::Take(const wire::ModuleRecord& request, const Origin& /*origin*/) {
  const FoundModule module = modules_.Find(request);
  const auto plans = Plan(module.binary != nullptr ? module.binary->file : nullptr,
                          request.is_executable != 0, request.bias);
  if (request.ticket == 0) return true;
  wire::PatchExchange& exchange = memory_.patches;
  std::memcpy(&exchange.answer, plans.get(), plans->bytes());
  exchange.answered = request.ticket;
  exchange.agent_waits = 0;
  arch::SystemCall(SYS_futex, &exchange.agent_waits, FUTEX_WAKE, 1);
  return true;
}

std::vector<AllocatorFacts> PatchConsumer::AllFacts() const {
  const auto& told = memory_.patches.allocators;
  std::vector<AllocatorFacts> all(
      told.begin(), told.begin() + std::min<size_t>(memory_.header.allocator_count, told.size()));
  for (const AllocatorFacts& allocator : found_) AddIfNew(allocator, all);
  return all;
}

void PatchConsumer::Describe(proto::Process& facts) const {
  facts.clear_allocators();
  bool hides_malloc = facts.obstacle() == proto::OBSTACLE_OWN_MALLOC;
  bool hides_other = false;
  for (const AllocatorFacts& allocator : AllFacts()) {
    if (allocator.purpose > wire::PatchPurpose::kEscapes) continue;
    proto::PatchedAllocator& row = *facts.add_allocators();
    row.set_kind(static_cast<proto::PatchedAllocator::Kind>(allocator.purpose));
    row.set_name(TextOf(allocator.name));
    row.set_module(TextOf(allocator.module));
    row.set_is_hooked(allocator.state == PatchState::kHooked);
    row.set_problem(ProblemOf(allocator, facts.was_running()));
    row.set_is_in_executable(allocator.is_in_executable != 0);
    if (allocator.purpose != wire::PatchPurpose::kBuiltIn || !row.is_in_executable()) continue;
    if (allocator.owns_malloc != 0) hides_malloc = !row.is_hooked();
    hides_other |= !row.is_hooked();
  }
  if (facts.obstacle() == proto::OBSTACLE_GO) return;
  facts.set_obstacle(hides_malloc  ? proto::OBSTACLE_OWN_MALLOC
                     : hides_other ? proto::OBSTACLE_BUILT_IN_ALLOCATOR
                                   : proto::OBSTACLE_NONE);
}

}  // namespace dowse::collector
