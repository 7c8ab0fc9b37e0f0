#include "agent/transport/thread_claim.h"

#include <cerrno>

#include "agent/linking/libc.h"
#include "agent/state.h"

namespace dowse::agent {

void ThreadClaim::Reset() {
  holder_ = 0;
  if (thread_functions.try_lock == nullptr) return;
  pthread_mutexattr_t attributes;
  thread_functions.init_attributes(&attributes);
  thread_functions.set_robust(&attributes, PTHREAD_MUTEX_ROBUST);
  thread_functions.init_mutex(&mutex_, &attributes);
}

bool ThreadClaim::TryTake() {
  if (thread_functions.try_lock != nullptr) {
    const int result = thread_functions.try_lock(&mutex_);
    if (result == EOWNERDEAD) thread_functions.make_consistent(&mutex_);
    return result == 0 || result == EOWNERDEAD;
  }
  int32_t holder = holder_;
  if (holder != 0 && (!MayCallKernel() || SystemCall(SYS_kill, holder, 0) != -ESRCH)) return false;
  // A child of vfork takes it for its parent.
  const bool is_own = MayCallKernel() && SystemCall(SYS_getpid) == session.pid;
  return holder_.compare_exchange_strong(
      holder, is_own ? static_cast<int32_t>(SystemCall(SYS_gettid)) : session.pid);
}

}  // namespace dowse::agent
