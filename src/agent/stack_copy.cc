#include "agent/stack_copy.h"

#include <algorithm>

#include "agent/backpressure.h"
#include "agent/state.h"
#include "arch/cpu.h"
#include "arch/registers.h"
#include "arch/signal_frame.h"

namespace dowse::agent {
namespace {

using Outcome = StackWalker::Outcome;

constexpr size_t kLessonBytes = 8 << 10;
constexpr size_t kAgentFrameBytes = 1024;
constexpr int kMostLessons = 4096;

size_t LargestCopy(const Lane& lane) {
  return std::min(lane.ring.capacity() / 4, wire::kMaxStackCopyBytes);
}

// `record` has its registers; this adds the stack above them.
bool WriteCopy(Lane& lane, const wire::StackCopyRecord& record, size_t wanted) {
  uintptr_t sp = record.registers[arch::kSp];
  StackMemory memory(lane.walker.own_stack(), sp, MayCallKernel());
  size_t stack_bytes = memory.ReadableBytes(sp, wanted) & ~7U;
  const bool is_whole = stack_bytes + sizeof(uintptr_t) <= wanted;
  // An interrupted function may keep saved registers below the stack pointer.
  const size_t below = record.was_interrupted != 0 && (sp % kPageBytes >= arch::kRedZoneBytes ||
                                                       IsReadable(sp - arch::kRedZoneBytes))
                           ? arch::kRedZoneBytes
                           : 0;
  stack_bytes = std::min(stack_bytes + below, wanted);
  sp -= below;
  const size_t bytes = sizeof record + stack_bytes;
  auto* room = Reserve<wire::StackCopyRecord>(lane, bytes);
  if (room == nullptr) return false;
  *room = record;
  room->unload_count = session.modules.unload_count();
  room->holds_whole_stack = is_whole;
  room->bytes_below_sp = below;
  arch::CopyBytes(room + 1, sp, stack_bytes);
  room->header = {wire::MakeTag(wire::RecordKind::kStackCopy, bytes), Now()};
  lane.ring.Commit(bytes);
  // The next CPU sample is far off, so its rules can wait for the collector's next round.
  if (record.was_interrupted == 0) RingDoorbell(lane.shared->header);
  return true;
}

[[gnu::noinline]] bool SendWholeStack(Lane& lane, const Occasion& occasion) {
  wire::StackCopyRecord record{};
  record.purpose = occasion.purpose;
  record.address = occasion.block;
  record.size = occasion.size;
  record.was_interrupted = occasion.interrupted != nullptr;
  // Without a signal's context, this very frame is the only place where every register is known.
  record.known_registers = occasion.interrupted != nullptr
                               ? arch::CopyRegisters(*occasion.interrupted, record.registers)
                               : arch::CaptureRegisters(record.registers);
  const bool is_written = WriteCopy(lane, record, LargestCopy(lane));
  asm volatile("" ::: "memory");  // A tail call would give this frame away.
  return is_written;
}

// Sends the stack from the frame without a rule, so that the rules beyond it come back as well.
bool AskForRules(Lane& lane) {
  if (CollectorIsStalled(lane.shared->header)) return false;
  const FrameRegisters& frame = lane.walker.stuck_at();
  wire::StackCopyRecord record{};
  record.purpose = wire::CopyPurpose::kRuleRequest;
  record.known_registers = arch::kWalkRegisters;
  record.registers[arch::kPc] = frame.pc;
  record.registers[arch::kSp] = frame.sp;
  record.registers[arch::kFp] = frame.fp;
  record.ticket = lane.last_ticket = lane.last_ticket % UINT32_MAX + 1;
  if (!WriteCopy(lane, record, kLessonBytes) || !AwaitAnswer(lane)) return false;
  const WalkInputs inputs = CurrentWalkInputs(lane);
  return inputs.rules.Find(frame.pc, inputs.stamp).step != wire::Step::kUnknown;
}

bool CopyWouldSuffice(Lane& lane, uintptr_t sp, const Occasion& occasion) {
  const StackBounds& own = lane.walker.own_stack();
  return own.Contains(sp) && own.high - sp + kAgentFrameBytes < LargestCopy(lane) &&
         (occasion.interrupted != nullptr || !MayCallKernel() || !OnAlternateSignalStack()) &&
         !session.modules.MentionsUnannounced(sp, own.high - sp);
}

}  // namespace

Resolution CopyStackOrLearnRules(Lane& lane, Outcome outcome, FrameRegisters caller,
                                 const Occasion& occasion) {
  if (lane.shared->header.closed != 0 || !session.modules.AnnouncePermanent(lane)) {
    lane.walker.Walk(caller, CurrentWalkInputs(lane), /*must_finish=*/true);
    return Resolution::kWalked;
  }
  for (int lesson = 0; outcome == Outcome::kUnknownRule; ++lesson) {
    const auto news = session.modules.AnnounceAt(lane, lane.walker.stuck_at().pc);
    // After a new library the thread waits if it may: its file may be about to be deleted.
    if (news == ModuleWatch::News::kNone && CopyWouldSuffice(lane, caller.sp, occasion)) break;
    bool learned = news != ModuleWatch::News::kFailed && lesson < kMostLessons;
    if (learned && !AskForRules(lane)) {
      // Another thread's unload retires the answer. Otherwise none will come, and a copy is the
      // best that is left.
      const uint64_t stamp = CurrentWalkInputs(lane).stamp;
      if (stamp == lane.walker.stamp()) break;
    }
    outcome = lane.walker.Walk(caller, CurrentWalkInputs(lane), /*must_finish=*/!learned);
  }
  if (outcome == Outcome::kWalked) return Resolution::kWalked;
  return SendWholeStack(lane, occasion) ? Resolution::kCopied : Resolution::kDropped;
}

bool WriteSampleStack(Lane& lane, FrameRegisters caller, const ucontext_t* interrupted) {
  const Outcome outcome = lane.walker.Walk(caller, CurrentWalkInputs(lane), /*must_finish=*/false);
  if (outcome != Outcome::kWalked) {
    const Resolution resolution = CopyStackOrLearnRules(
        lane, outcome, caller,
        {.purpose = wire::CopyPurpose::kSampleStack, .interrupted = interrupted});
    if (resolution != Resolution::kWalked) return resolution == Resolution::kCopied;
  }
  auto* record =
      Reserve<wire::WalkedStackRecord>(lane, lane.walker.MaxRecordBytes<wire::WalkedStackRecord>());
  if (record == nullptr) return false;
  const uint64_t time = Now();
  const size_t bytes = lane.walker.WriteStack(*record);
  record->header = {wire::MakeTag(wire::RecordKind::kWalkedStack, bytes), time};
  record->was_interrupted = interrupted != nullptr;
  lane.ring.Commit(bytes);
  return true;
}

bool WriteAddresses(Lane& lane, std::span<const uintptr_t> addresses, bool was_interrupted) {
  session.modules.AnnouncePermanent(lane);
  for (const uintptr_t address : addresses) session.modules.AnnounceAt(lane, address);
  const size_t bytes = sizeof(wire::AddressesRecord) + addresses.size_bytes();
  auto* record = Reserve<wire::AddressesRecord>(lane, bytes);
  if (record == nullptr) return false;
  *record = {{wire::MakeTag(wire::RecordKind::kAddresses, bytes), Now()}, was_interrupted, 0};
  arch::CopyBytes(record + 1, reinterpret_cast<uintptr_t>(addresses.data()),
                  addresses.size_bytes());
  lane.ring.Commit(bytes);
  return true;
}

}  // namespace dowse::agent
