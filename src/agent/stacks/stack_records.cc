#include "agent/stacks/stack_records.h"

#include <algorithm>

#include "agent/interpreter/interpreter.h"
#include "agent/patching/trampolines.h"
#include "agent/state.h"
#include "agent/transport/backpressure.h"
#include "arch/cpu.h"
#include "arch/registers.h"
#include "arch/signal_frame.h"

namespace dowse::agent {
namespace {

using Outcome = StackWalker::Outcome;

constexpr size_t kRuleRequestBytes = 8 << 10;
constexpr size_t kShortCopyBytes = 4 << 10;
constexpr size_t kAgentFrameBytes = 1024;
constexpr int kMostRuleRequests = 4096;
constexpr uint32_t kCopiesWithoutBase = 32;
constexpr uint32_t kCopiesPerWake = 16;  // Waking the collector costs as much as about this many.

size_t LargestCopy(const ThreadWriter& writer) {
  return std::min(writer.ring.capacity() / 4, wire::kMaxStackCopyBytes);
}

// The collector knows nothing of them. Any word of the stack may be a signal frame's.
void HideTrampolines(wire::StackCopyRecord& record, size_t stack_bytes) {
  record.registers[arch::kPc] = OutOfTrampoline(record.registers[arch::kPc]);
  for (uintptr_t& word : std::span(reinterpret_cast<uintptr_t*>(&record + 1), stack_bytes / 8))
    word = OutOfTrampoline(word);
}

// `record` has its registers; this adds the stack above them.
bool WriteCopy(ThreadWriter& writer, const wire::StackCopyRecord& record, size_t wanted,
               uint64_t search_stamp = 0) {
  uintptr_t sp = record.registers[arch::kSp];
  StackMemory memory(writer.walker.own_stack(), sp, MayCallKernel());
  size_t stack_bytes = memory.ReadableBytes(sp, wanted) & ~7U;
  const bool is_whole = stack_bytes + sizeof(uintptr_t) <= wanted;
  // An interrupted function may keep saved registers below the stack pointer.
  const size_t below =
      record.was_interrupted != 0 && (sp % kSmallestPageBytes >= arch::kRedZoneBytes ||
                                      IsReadable(sp - arch::kRedZoneBytes))
          ? arch::kRedZoneBytes
          : 0;
  stack_bytes = std::min(stack_bytes + below, wanted);
  sp -= below;
  // A base takes memory on both sides, which few copies would not repay.
  const bool becomes_base = is_whole && writer.copies >= kCopiesWithoutBase;
  size_t shared = becomes_base ? writer.sent_stack.SharedBytes(sp, stack_bytes) : 0;
  auto* room = Reserve<wire::StackCopyRecord>(writer, sizeof record + stack_bytes - shared);
  if (room != nullptr && shared != 0 && writer.sent_stack.is_empty()) {  // It is another ring now.
    shared = 0;
    room = Reserve<wire::StackCopyRecord>(writer, sizeof record + stack_bytes);
  }
  if (room == nullptr) return false;
  *room = record;
  room->unload_count = session.modules.unload_count();
  room->holds_whole_stack = is_whole;
  room->bytes_below_sp = below;
  room->becomes_base = becomes_base;
  room->shared_bytes = shared;
  const auto commit = [&](uintptr_t from) {
    const size_t bytes = sizeof record + stack_bytes - shared;
    arch::CopyBytes(room + 1, from, stack_bytes - shared);
    if (FirstPatchSet() != nullptr) HideTrampolines(*room, stack_bytes - shared);
    room->header = {wire::MakeTag(wire::RecordKind::kStackCopy, bytes), Now()};
    writer.ring.Commit(bytes);
  };
  if (becomes_base) {
    writer.sent_stack.Send(sp, stack_bytes, shared, search_stamp, commit);
  } else {
    commit(sp);
  }
  // The next CPU sample is far off, so its rules can wait for the collector's next round.
  if (record.was_interrupted == 0 && writer.copies++ % kCopiesPerWake == 0)
    RingDoorbell(writer.shared->header);
  return true;
}

[[gnu::noinline]] bool SendWholeStack(ThreadWriter& writer, const CopyReason& reason,
                                      uint64_t search_stamp) {
  wire::StackCopyRecord record{};
  record.purpose = reason.purpose;
  record.address = reason.block;
  record.size = reason.size;
  record.was_interrupted = reason.interrupted != nullptr;
  // Without a signal's context, this very frame is the only place where every register is known.
  record.known_registers = reason.interrupted != nullptr
                               ? arch::CopyRegisters(*reason.interrupted, record.registers)
                               : arch::CaptureRegisters(record.registers);
  const bool may_be_long =
      Backlog::AllowsLongCopy(BacklogToAdaptTo(writer), writer.ring.capacity());
  const bool is_written =
      WriteCopy(writer, record, may_be_long ? LargestCopy(writer) : kShortCopyBytes, search_stamp);
  asm volatile("" ::: "memory");  // A tail call would give this frame away.
  return is_written;
}

// Sends the stack from the frame without a rule, so that the rules beyond it come back as well.
bool AskForRules(ThreadWriter& writer) {
  if (CollectorIsStalled(writer.shared->header)) return false;
  const FrameRegisters& frame = writer.walker.stuck_at();
  wire::StackCopyRecord record{};
  record.purpose = wire::CopyPurpose::kRuleRequest;
  record.known_registers = arch::kWalkRegisters;
  record.registers[arch::kPc] = frame.pc;
  record.registers[arch::kSp] = frame.sp;
  record.registers[arch::kFp] = frame.fp;
  record.ticket = writer.last_ticket = writer.last_ticket % UINT32_MAX + 1;
  if (!WriteCopy(writer, record, kRuleRequestBytes) || !AwaitAnswer(writer)) return false;
  const WalkInputs inputs = CurrentWalkInputs(writer);
  return inputs.rules.Find(frame.pc, inputs.stamp).step != wire::Step::kUnknown;
}

// A preloaded agent sees the calls that set one, and need not ask the kernel otherwise.
bool IsOnSignalStack() {
  return (this_thread.has_set_signal_stack || !inherited.is_preloaded) && MayCallKernel() &&
         OnAlternateSignalStack();
}

bool CopyWouldSuffice(ThreadWriter& writer, uintptr_t sp, const CopyReason& reason) {
  const StackBounds& own = writer.walker.own_stack();
  if (!own.Contains(sp) || own.high - sp + kAgentFrameBytes >= LargestCopy(writer) ||
      (reason.interrupted == nullptr && IsOnSignalStack()))
    return false;
  const SentStack& sent = writer.sent_stack;
  const size_t searched =
      sent.search_stamp() == writer.walker.stamp() ? sent.SharedBytes(sp, own.high - sp) : 0;
  return !session.modules.MentionsUnannounced(sp, own.high - sp - searched);
}

}  // namespace

Resolution CopyStackOrLearnRules(ThreadWriter& writer, Outcome outcome, FrameRegisters caller,
                                 const CopyReason& reason) {
  // A collector that is far behind sends no rules. A cut stack is better than a lost sample.
  const bool has_room = Backlog::AllowsCopy(BacklogToAdaptTo(writer), writer.ring.capacity());
  if (!has_room || writer.shared->header.closed != 0 ||
      !session.modules.AnnouncePermanent(writer)) {
    writer.walker.Walk(caller, CurrentWalkInputs(writer), /*must_finish=*/true);
    return Resolution::kWalked;
  }
  uint64_t search_stamp = 0;
  for (int asked = 0; outcome == Outcome::kUnknownRule; ++asked) {
    const auto news = session.modules.AnnounceAt(writer, writer.walker.stuck_at().pc);
    // After a new library the thread waits if it may: its file may be about to be deleted.
    if (news == ModuleWatch::News::kNone && CopyWouldSuffice(writer, caller.sp, reason)) {
      search_stamp = writer.walker.stamp();
      break;
    }
    bool learned = news != ModuleWatch::News::kFailed && asked < kMostRuleRequests;
    if (learned && !AskForRules(writer)) {
      // Another thread's unload retires the answer. Otherwise none will come, and a copy is the
      // best that is left.
      const uint64_t stamp = CurrentWalkInputs(writer).stamp;
      if (stamp == writer.walker.stamp()) break;
    }
    outcome = writer.walker.Walk(caller, CurrentWalkInputs(writer), /*must_finish=*/!learned);
  }
  if (outcome == Outcome::kWalked) return Resolution::kWalked;
  return SendWholeStack(writer, reason, search_stamp) ? Resolution::kCopied : Resolution::kDropped;
}

bool WriteSampleStack(ThreadWriter& writer, FrameRegisters caller, const ucontext_t* interrupted) {
  if (HasInterpreter() && !WriteInterpretedStack(writer)) return false;
  const Outcome outcome =
      writer.walker.Walk(caller, CurrentWalkInputs(writer), /*must_finish=*/false);
  if (outcome != Outcome::kWalked) {
    const Resolution resolution = CopyStackOrLearnRules(
        writer, outcome, caller,
        {.purpose = wire::CopyPurpose::kSampleStack, .interrupted = interrupted});
    if (resolution != Resolution::kWalked) return resolution == Resolution::kCopied;
  }
  auto* record = Reserve<wire::WalkedStackRecord>(
      writer, writer.walker.MaxRecordBytes<wire::WalkedStackRecord>());
  if (record == nullptr) return false;
  const uint64_t time = Now();
  const size_t bytes = writer.walker.WriteStack(*record);
  record->header = {wire::MakeTag(wire::RecordKind::kWalkedStack, bytes), time};
  record->was_interrupted = interrupted != nullptr;
  writer.ring.Commit(bytes);
  return true;
}

bool WriteAddresses(ThreadWriter& writer, std::span<const uintptr_t> addresses,
                    bool was_interrupted) {
  session.modules.AnnouncePermanent(writer);
  for (const uintptr_t address : addresses) session.modules.AnnounceAt(writer, address);
  const size_t bytes = sizeof(wire::AddressesRecord) + addresses.size_bytes();
  auto* record = Reserve<wire::AddressesRecord>(writer, bytes);
  if (record == nullptr) return false;
  *record = {{wire::MakeTag(wire::RecordKind::kAddresses, bytes), Now()}, was_interrupted, 0};
  arch::CopyBytes(record + 1, reinterpret_cast<uintptr_t>(addresses.data()),
                  addresses.size_bytes());
  writer.ring.Commit(bytes);
  return true;
}

}  // namespace dowse::agent
