#include "agent/stack_copy.h"

#include <algorithm>

#include "agent/backpressure.h"
#include "agent/state.h"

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
bool WriteCopy(Lane& lane, const wire::StackCopyRecord& record, size_t wanted, Worth worth) {
  const uintptr_t sp = record.registers[wire::kSpRegister];
  const StackBounds& own = lane.walker.own_stack();
  const size_t stack_bytes = StackMemory(own, sp, MayCallKernel()).ReadableBytes(sp, wanted) & ~7U;
  const size_t bytes = sizeof record + stack_bytes;
  auto* room = Reserve<wire::StackCopyRecord>(lane, bytes, worth);
  if (room == nullptr) return false;
  *room = record;
  room->unload_count = session.modules.unload_count();
  room->holds_whole_stack = stack_bytes + sizeof(uintptr_t) <= wanted;
  CopyBytes(room + 1, sp, stack_bytes);
  room->header = {wire::MakeTag(wire::RecordKind::kStackCopy, bytes), Now()};
  lane.ring.Commit(bytes);
  RingDoorbell(lane.shared->header);
  return true;
}

// Starts in this very frame, the only place where every register is known.
[[gnu::noinline]] void SendWholeStack(Lane& lane, uintptr_t block, wire::SampledSize size) {
  wire::StackCopyRecord record{};
  record.address = block;
  record.size = size;
  record.known_registers = CaptureRegisters(record.registers);
  WriteCopy(lane, record, LargestCopy(lane), Worth::kOrdinary);
  asm volatile("" ::: "memory");  // A tail call would give this frame away.
}

// Sends the stack from the frame without a rule, so that the rules beyond it come back as well.
bool AskForRules(Lane& lane) {
  if (CollectorIsStalled(lane.shared->header)) return false;
  const FrameRegisters& frame = lane.walker.stuck_at();
  wire::StackCopyRecord record{};
  record.known_registers = wire::kWalkRegisters;
  record.registers[wire::kPcRegister] = frame.pc;
  record.registers[wire::kSpRegister] = frame.sp;
  record.registers[wire::kFpRegister] = frame.fp;
  record.ticket = lane.last_ticket = lane.last_ticket % UINT32_MAX + 1;
  if (!WriteCopy(lane, record, kLessonBytes, Worth::kEssential) || !AwaitAnswer(lane)) return false;
  const WalkInputs inputs = CurrentWalkInputs(lane);
  return inputs.rules.Find(frame.pc, inputs.stamp).step != wire::Step::kUnknown;
}

bool CopyWouldSuffice(Lane& lane, uintptr_t sp) {
  const StackBounds& own = lane.walker.own_stack();
  return own.Contains(sp) && own.high - sp + kAgentFrameBytes < LargestCopy(lane) &&
         !(MayCallKernel() && OnAlternateSignalStack()) &&
         !session.modules.MentionsUnannounced(sp, own.high - sp);
}

}  // namespace

bool CopyStackOrLearnRules(Lane& lane, Outcome outcome, FrameRegisters caller, uintptr_t block,
                           wire::SampledSize size) {
  if (lane.shared->header.closed != 0 || !session.modules.AnnouncePermanent(lane)) {
    return lane.walker.Walk(caller, CurrentWalkInputs(lane), true) == Outcome::kWalked;
  }
  for (int lesson = 0; outcome == Outcome::kUnknownRule; ++lesson) {
    const auto news = session.modules.AnnounceAt(lane, lane.walker.stuck_at().pc);
    // After a new library the thread always waits: its file may be about to be deleted.
    if (news == ModuleWatch::News::kNone && CopyWouldSuffice(lane, caller.sp)) break;
    bool learned = news != ModuleWatch::News::kFailed && lesson < kMostLessons;
    if (learned && !AskForRules(lane)) {
      // Another thread's unload retires the answer. Otherwise none will come, and a copy is the
      // best that is left.
      const uint64_t stamp = CurrentWalkInputs(lane).stamp;
      if (stamp == lane.walker.stamp()) break;
    }
    outcome = lane.walker.Walk(caller, CurrentWalkInputs(lane), /*must_finish=*/!learned);
  }
  if (outcome == Outcome::kWalked) return true;
  SendWholeStack(lane, block, size);
  return false;
}

}  // namespace dowse::agent
