#include "agent/sampling/heap_records.h"

#include <algorithm>

#include "agent/interpreter/interpreter.h"
#include "agent/sampling/sample_decision.h"
#include "agent/stacks/stack_records.h"
#include "agent/transport/backpressure.h"
#include "agent/transport/scoped_writer.h"
#include "arch/cpu.h"
#include "arch/registers.h"

namespace dowse::agent {
namespace {

using wire::Interval;
using wire::RecordKind;

[[gnu::always_inline]] inline void WriteBlockEvent(ThreadWriter* writer, RecordKind kind,
                                                   uintptr_t address) {
  if (writer == nullptr) return;
  if (auto* record =
          Reserve<wire::RecordHeader>(*writer, sizeof(wire::RecordHeader), PriorityOfFree())) {
    *record = {wire::MakeTag(kind, address), Now()};
    writer->ring.Commit(sizeof *record);
  }
}

[[gnu::noinline]] void WriteWithStack(ThreadWriter& writer, uintptr_t address,
                                      wire::SampledSize size, arch::HookFrame hook_frame,
                                      StackMemo::Search search) {
  const FrameRegisters caller = arch::CallerOf(hook_frame);
  const auto outcome = writer.walker.Walk(caller, CurrentWalkInputs(writer), /*must_finish=*/false);
  if (outcome != StackWalker::Outcome::kWalked &&
      CopyStackOrLearnRules(writer, outcome, caller,
                            {wire::CopyPurpose::kAllocation, address, size}) != Resolution::kWalked)
      [[unlikely]] {
    return;
  }
  auto* record = Reserve<wire::AllocationRecord>(
      writer, writer.walker.MaxRecordBytes<wire::AllocationRecord>());
  if (record == nullptr) return;
  record->header = {wire::MakeTag(RecordKind::kAllocation, address), Now()};
  record->size = size;
  record->memo_slot = search.slot();
  writer.walker.Memorize(search);
  writer.ring.Commit(writer.walker.WriteStack(*record));
}

}  // namespace

void RecordAllocation(const void* block, size_t bytes, Interval interval,
                      arch::HookFrame hook_frame) {
  const auto address = reinterpret_cast<uintptr_t>(block);
  const ScopedWriter scoped;
  ThreadWriter* writer = scoped.get();
  if (writer == nullptr || (HasInterpreter() && !WriteInterpretedStack(*writer))) return;
  session.sampled.Insert(address);
  const StackMemo::Search search = writer->walker.memo().Find(arch::CallerOf(hook_frame));
  if (!search.is_found || bytes > UINT32_MAX ||
      writer->walker.stamp() != wire::StampAfter(session.modules.unload_count())) {
    const auto size = wire::SampledSize::Of(std::min(bytes, wire::kMaxBlockBytes), interval);
    WriteWithStack(*writer, address, size, hook_frame, search);
  } else if (auto* record = Reserve<wire::RepeatRecord>(*writer)) {
    *record = {{wire::MakeTag(RecordKind::kRepeat, address), Now()},
               static_cast<uint32_t>(bytes),
               interval,
               search.slot()};
    writer->ring.Commit(sizeof *record);
  }
}

void ClearStalePointers(void* block, size_t bytes) {
  // Larger blocks are mostly fresh from the kernel, and even reading them costs page faults.
  constexpr size_t kLargestCleared = 128 << 10;
  constexpr uintptr_t kLowestAddress = 64 << 10;
  if (bytes > kLargestCleared) return;
  for (uintptr_t& word : std::span(static_cast<uintptr_t*>(block), bytes / sizeof(uintptr_t))) {
    if (word >= kLowestAddress && word >> arch::kUserAddressBits == 0) word = 0;
  }
}

bool RecordFree(const void* block, RecordKind kind) {
  const auto address = reinterpret_cast<uintptr_t>(block);
  if (address == 0 || !session.sampled.Remove(address)) return false;
  {
    const ScopedWriter writer;
    if (session.modules.IsWatched(address)) [[unlikely]] {
      session.modules.NoteUnload(writer.get(), address);
    }
    WriteBlockEvent(writer.get(), kind, address);
  }
  if (inherited.config.auto_interval != 0 && this_thread.sampler.interval() != Interval::kExact) {
    NarrowIfQuiet();
  }
  return true;
}

void RecordFailedRealloc(const void* block) {
  const auto address = reinterpret_cast<uintptr_t>(block);
  const ScopedWriter writer;
  session.sampled.Insert(address);
  WriteBlockEvent(writer.get(), RecordKind::kReallocFailed, address);
}

}  // namespace dowse::agent
