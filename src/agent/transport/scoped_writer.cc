#include "agent/transport/scoped_writer.h"

#include <sys/prctl.h>

#include <cstring>

#include "agent/lifecycle.h"
#include "agent/linking/libc.h"
#include "agent/transport/backpressure.h"

namespace dowse::agent {
namespace {

using wire::RecordKind;

// A handler that jumps out of a hook leaves its writer marked. That is so if the stack has unwound.
ThreadWriter* ReclaimAbandonedWriter(uintptr_t sp) {
  for (ThreadWriter* writer : this_thread.writers) {
    if (writer == nullptr) continue;
    const StackBounds own = writer->walker.own_stack();
    if (own.Contains(sp) && own.Contains(writer->user_sp) && sp >= writer->user_sp) {
      writer->walker.Reset(own);
      writer->user_sp = sp;
      return writer;
    }
  }
  return nullptr;
}

}  // namespace

int32_t TidOf(pthread_t thread) {
  clockid_t clock = 0;
  if (thread_functions.get_cpu_clock == nullptr) return session.pid;
  return thread_functions.get_cpu_clock(thread, &clock) == 0 ? ~(clock >> 3) : 0;
}

bool IsSessionsOwnProcess() { return MayCallKernel() && SystemCall(SYS_getpid) == session.pid; }

// After a raw clone, the descriptor still has the parent's id.
int32_t OwnTid() {
  return IsSessionsOwnProcess() ? static_cast<int32_t>(SystemCall(SYS_gettid))
                                : TidOf(pthread_self());
}

bool AnnounceThread(ThreadWriter& writer) {
  auto* record =
      Reserve<wire::ThreadRecord>(writer, sizeof(wire::ThreadRecord), Priority::kEssential);
  if (record == nullptr) return false;
  *record = {{}, OwnTid(), this_thread.is_announced, {}};
  if (MayCallKernel()) SystemCall(SYS_prctl, PR_GET_NAME, record->name.data());
  record->header = {wire::MakeTag(RecordKind::kThreadStart, sizeof *record), Now()};
  writer.ring.Commit(sizeof *record);
  writer.walker.Reset(OwnStack());
  return this_thread.is_announced = writer.has_announced_thread = true;
}

ThreadWriter* EnterWriterSlowly(uintptr_t sp) {
  if (!JoinSession()) return nullptr;
  for (ThreadWriter*& writer : this_thread.writers) {
    if (writer == nullptr) {
      ThreadWriter* fresh = inherited.writers.Acquire(MayCallKernel());
      if (fresh == nullptr) break;
      fresh->user_sp = 0;
      fresh->has_announced_thread = false;
      writer = fresh;
    }
    if (writer->user_sp != 0) continue;
    writer->user_sp = sp;
    std::atomic_signal_fence(std::memory_order_seq_cst);
    if (writer->has_announced_thread || AnnounceThread(*writer)) return writer;
    writer->user_sp = 0;
    return nullptr;
  }
  ThreadWriter* writer = ReclaimAbandonedWriter(sp);
  if (writer == nullptr && IsRecording()) ++session.shared->header.dropped_without_ring;
  return writer;
}

void RecordThreadName(pthread_t thread, const char* name) {
  if (!IsRecording()) return;
  const ScopedWriter writer;
  if (writer.get() == nullptr) return;
  auto* record = Reserve<wire::ThreadRecord>(*writer.get());
  if (record == nullptr) return;
  *record = {{wire::MakeTag(RecordKind::kThreadName, sizeof *record), Now()}, TidOf(thread), 0, {}};
  std::memcpy(record->name.data(), name, strnlen(name, record->name.size() - 1));
  writer.get()->ring.Commit(sizeof *record);
  if (inherited.config.chooses_threads != 0) RingDoorbell(writer.get()->shared->header);
}

}  // namespace dowse::agent
