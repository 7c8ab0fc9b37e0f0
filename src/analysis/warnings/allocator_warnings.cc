#include "analysis/warnings/allocator_warnings.h"

#include <algorithm>
#include <map>

#include "analysis/warnings/affected_processes.h"
#include "analysis/warnings/explanations.h"

namespace dowse::analysis {
namespace {

namespace proto = capture::proto;
using proto::PatchedAllocator;

bool IsObstacle(const PatchedAllocator& allocator) {
  return allocator.kind() == PatchedAllocator::KIND_BUILT_IN && allocator.is_in_executable() &&
         !allocator.is_hooked();
}

void WarnOfUnhooked(const Scope& scope, std::vector<Warning>& warnings) {
  const capture::Model& model = scope.model();
  std::map<std::string, AffectedProcesses> affected;
  for (const capture::ProcessId id : model.processes.ids()) {
    const proto::Process& facts = model.processes[id].facts;
    for (const PatchedAllocator& allocator : facts.allocators()) {
      const bool is_pool = allocator.kind() == PatchedAllocator::KIND_POOL;
      const bool is_shown = scope.heap() == capture::HeapId::kMalloc ||
                            (is_pool && allocator.name() == scope.selection().heap);
      if (scope.Has(id) && is_shown && !allocator.problem().empty() && !IsObstacle(allocator))
        affected[ExplanationOf(allocator)].Add(facts, 1);
    }
  }
  for (const auto& [explanation, who] : affected) {
    warnings.push_back(
        {Warning::Kind::kFigures,
         fmt::format("Not all allocations of {} are seen: {}.", who.Names(), explanation),
         Warning::Subject::kUnseenHeap});
  }
}

bool IsInSomeProcess(const capture::Model& model, const proto::Pool& pool) {
  for (const capture::ProcessId id : model.processes.ids()) {
    if (PoolIn(model.processes[id].facts, pool.name()) != nullptr) return true;
  }
  return false;
}

void WarnOfPools(const Scope& scope, std::vector<Warning>& warnings) {
  const capture::Model& model = scope.model();
  for (const proto::Pool& pool : model.start.pools()) {
    const bool is_chosen = pool.name() == scope.selection().heap;
    if (!IsInSomeProcess(model, pool) && (is_chosen || scope.heap() == capture::HeapId::kMalloc)) {
      warnings.push_back(
          {Warning::Kind::kFigures,
           fmt::format("The pool {} is not recorded, since no process has a function {}. It may be "
                       "misspelt, a macro or inlined everywhere, or its file may be stripped.",
                       pool.name(), pool.first_function()),
           Warning::Subject::kUnseenHeap});
    } else if (is_chosen) {
      const char* bulk = pool.has_free() ? "has handed out blocks again that were not freed one by "
                                           "one, so it is released in bulk"
                                         : "has no function that frees";
      warnings.push_back(
          {Warning::Kind::kDetail,
           IsReleasedInBulk(model, pool.name())
               ? fmt::format(
                     "The pool {} {}. dowse knows what it has allocated, but not what is live.",
                     pool.name(), bulk)
               : fmt::format(
                     "If the pool {} is also released in bulk, those blocks wrongly show as "
                     "live. Only --metric allocated is then right.",
                     pool.name())});
    }
  }
}

}  // namespace

std::string ExplanationOf(const PatchedAllocator& allocator) {
  std::string what;
  if (allocator.kind() == PatchedAllocator::KIND_POOL) {
    what = fmt::format("the pool {} is in {}", allocator.name(), allocator.module());
  } else if (allocator.kind() == PatchedAllocator::KIND_SHARED) {
    what = fmt::format("some pointers lead straight to the allocator in {}", allocator.module());
  } else {
    what = fmt::format("{} is built into {}",
                       allocator.name() == "malloc" ? "an allocator" : allocator.name(),
                       allocator.module());
  }
  return fmt::format("{}, and {}{}", what,
                     allocator.is_hooked() ? "" : "it could not be hooked, because ",
                     allocator.problem());
}

std::string ObstacleOf(const proto::Process& facts) {
  const auto found = std::ranges::find_if(facts.allocators(), IsObstacle);
  return found != facts.allocators().end() ? ExplanationOf(*found)
                                           : ExplanationOf(facts.obstacle());
}

void WarnOfAllocators(const Scope& scope, std::vector<Warning>& warnings) {
  WarnOfUnhooked(scope, warnings);
  WarnOfPools(scope, warnings);
}

}  // namespace dowse::analysis
