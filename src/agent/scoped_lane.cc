#include "agent/scoped_lane.h"

#include <sys/prctl.h>

#include <cstring>

#include "agent/backpressure.h"
#include "agent/lifecycle.h"
#include "agent/next_function.h"

namespace dowse::agent {
namespace {

using wire::RecordKind;

// A handler that jumps out of a hook leaves its lane marked. That is so if the stack has unwound.
Lane* ReclaimAbandonedLane(uintptr_t sp) {
  for (Lane* lane : this_thread.lanes) {
    if (lane == nullptr) continue;
    const StackBounds own = lane->walker.own_stack();
    if (own.Contains(sp) && own.Contains(lane->user_sp) && sp >= lane->user_sp) {
      lane->walker.Reset(own);
      lane->user_sp = sp;
      return lane;
    }
  }
  return nullptr;
}

}  // namespace

int32_t TidOf(pthread_t thread) {
  clockid_t clock = 0;
  return DOWSE_LIBC(pthread_getcpuclockid)(thread, &clock) == 0 ? ~(clock >> 3) : 0;
}

bool IsSessionsOwnProcess() { return MayCallKernel() && SystemCall(SYS_getpid) == session.pid; }

// After a raw clone, the descriptor still has the parent's id.
int32_t OwnTid() {
  return IsSessionsOwnProcess() ? static_cast<int32_t>(SystemCall(SYS_gettid))
                                : TidOf(pthread_self());
}

bool Introduce(Lane& lane) {
  auto* record = Reserve<wire::ThreadRecord>(lane, sizeof(wire::ThreadRecord), Worth::kEssential);
  if (record == nullptr) return false;
  *record = {{}, OwnTid(), this_thread.is_introduced, {}};
  if (MayCallKernel()) SystemCall(SYS_prctl, PR_GET_NAME, record->name.data());
  record->header = {wire::MakeTag(RecordKind::kThreadStart, sizeof *record), Now()};
  lane.ring.Commit(sizeof *record);
  lane.walker.Reset(OwnStack());
  return this_thread.is_introduced = lane.introduced = true;
}

Lane* EnterLaneSlowly(uintptr_t sp) {
  if (!JoinSession()) return nullptr;
  for (Lane*& lane : this_thread.lanes) {
    if (lane == nullptr) {
      Lane* fresh = lineage.lanes.Acquire(MayCallKernel());
      if (fresh == nullptr) break;
      fresh->user_sp = 0;
      fresh->introduced = false;
      lane = fresh;
    }
    if (lane->user_sp != 0) continue;
    lane->user_sp = sp;
    std::atomic_signal_fence(std::memory_order_seq_cst);
    if (lane->introduced || Introduce(*lane)) return lane;
    lane->user_sp = 0;
    return nullptr;
  }
  Lane* lane = ReclaimAbandonedLane(sp);
  if (lane == nullptr) ++session.shared->header.dropped_without_ring;
  return lane;
}

void RecordThreadName(pthread_t thread, const char* name) {
  if (!IsRecording()) return;
  const ScopedLane lane;
  if (lane.get() == nullptr) return;
  auto* record = Reserve<wire::ThreadRecord>(*lane.get());
  if (record == nullptr) return;
  *record = {{wire::MakeTag(RecordKind::kThreadName, sizeof *record), Now()}, TidOf(thread), 0, {}};
  std::memcpy(record->name.data(), name, strnlen(name, record->name.size() - 1));
  lane.get()->ring.Commit(sizeof *record);
  if (lineage.config.chooses_threads != 0) RingDoorbell(lane.get()->shared->header);
}

}  // namespace dowse::agent
