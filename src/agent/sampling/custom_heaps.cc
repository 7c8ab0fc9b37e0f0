#include "agent/sampling/custom_heaps.h"

#include <algorithm>

#include "agent/stacks/stack_records.h"
#include "agent/transport/backpressure.h"
#include "agent/transport/scoped_writer.h"

namespace dowse::agent {
namespace {

// A block's name in the sampled set. It is odd, which malloc's addresses are not.
uintptr_t KeyOf(uint32_t heap, uint64_t id) {
  const uint64_t mixed = (id + heap * 0xd1342543de82ef95) * 0x9e3779b97f4a7c15;
  return (mixed ^ mixed >> 29U) | 1U;
}

}  // namespace

wire::CustomAllocationRecord RememberCustomBlock(uint32_t heap, uint64_t id, size_t bytes,
                                                 wire::Interval interval) {
  session.sampled.Insert(KeyOf(heap, id));
  return {.id = id,
          .size = wire::SampledSize::Of(std::min(bytes, wire::kMaxBlockBytes), interval),
          .heap = heap};
}

void RecordCustomAllocation(const wire::CustomAllocationRecord& block, FrameRegisters caller) {
  const ScopedWriter writer;
  if (writer.get() != nullptr && WriteSampleStack(*writer.get(), caller))
    WriteRecord(*writer.get(), wire::RecordKind::kCustomAllocation, block);
}

bool ForgetCustomBlock(uint32_t heap, uint64_t id) {
  const uintptr_t key = KeyOf(heap, id);
  return session.sampled.MayHold(reinterpret_cast<void*>(key)) && session.sampled.Remove(key);
}

void RecordCustomFree(uint32_t heap, uint64_t id) {
  const ScopedWriter writer;
  if (writer.get() != nullptr)
    WriteRecord(*writer.get(), wire::RecordKind::kCustomFree,
                wire::CustomFreeRecord{.id = id, .heap = heap}, PriorityOfFree());
}

}  // namespace dowse::agent
