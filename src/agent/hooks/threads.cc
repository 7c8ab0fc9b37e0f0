// Gives each new thread a CPU timer, and keeps what that needs out of the program's sight.
#include <pthread.h>
#include <threads.h>

#include <array>
#include <csignal>

#include "agent/lifecycle.h"
#include "agent/linking/next_function.h"
#include "agent/sampling/cpu_sampler.h"

namespace dowse::agent {
namespace {

using Routine = void (*)();

// Carries a thread's real start to it. A thread that gets none joins at its first allocation.
struct Handoff {
  std::atomic<Routine> routine;
  void* argument;
};
constinit std::array<Handoff, 4096> handoffs{};

Handoff* HandOff(Routine routine, void* argument) {
  for (Handoff& handoff : handoffs) {
    Routine none = nullptr;
    if (!handoff.routine.compare_exchange_strong(none, routine)) continue;
    handoff.argument = argument;
    return &handoff;
  }
  return nullptr;
}

template <typename Result>
Result StartThread(void* given) {
  auto& handoff = *static_cast<Handoff*>(given);
  void* const argument = handoff.argument;
  const auto routine = reinterpret_cast<Result (*)(void*)>(handoff.routine.exchange(nullptr));
  JoinSession();
  return routine(argument);
}

template <typename Result, typename Create>
int CreateThread(Result (*routine)(void*), void* argument, Create create) {
  const bool was_alone = IsSingleThreaded();
  Handoff* handoff = SamplesTime() && IsRecording()
                         ? HandOff(reinterpret_cast<Routine>(routine), argument)
                         : nullptr;
  const int error =
      handoff != nullptr ? create(StartThread<Result>, handoff) : create(routine, argument);
  if (error != 0 && handoff != nullptr) handoff->routine = nullptr;
  if (handoff != nullptr || (inherited.is_wakeable && was_alone)) ClaimSampleSignal();
  return error;
}

}  // namespace
}  // namespace dowse::agent

namespace agent = dowse::agent;

extern "C" {

DOWSE_EXPORT int pthread_create(pthread_t* thread, const pthread_attr_t* attributes,
                                void* (*routine)(void*), void* argument) noexcept {
  return agent::CreateThread(routine, argument, [=](auto start, void* given) {
    return DOWSE_NEXT_OR(pthread_create, ENOSYS)(thread, attributes, start, given);
  });
}

DOWSE_EXPORT int thrd_create(thrd_t* thread, thrd_start_t routine, void* argument) {
  return agent::CreateThread(routine, argument, [=](auto start, void* given) {
    return DOWSE_NEXT_OR(thrd_create, thrd_error)(thread, start, given);
  });
}

DOWSE_EXPORT int sigaltstack(const stack_t* wanted, stack_t* old) noexcept {
  const int result = DOWSE_NEXT(sigaltstack)(wanted, old);
  if (result != 0) return result;
  if (old != nullptr && old->ss_sp == agent::this_thread.signal_stack)
    *old = {nullptr, SS_DISABLE, 0};
  if (wanted == nullptr) return result;
  agent::this_thread.has_set_signal_stack = true;
  agent::FollowSignalStack();
  return result;
}

DOWSE_EXPORT int sigaction(int signal, const struct sigaction* wanted,
                           struct sigaction* old) noexcept {
  const auto act = DOWSE_NEXT(sigaction);
  if (!agent::HasSmallSignalStack()) return act(signal, wanted, old);
  struct sigaction guarded {};
  if (wanted != nullptr && (wanted->sa_flags & SA_ONSTACK) != 0) {
    guarded = *wanted;
    guarded.sa_mask.__val[0] |= agent::kSampleSignalBit;
    wanted = &guarded;
  }
  const int result = act(signal, wanted, old);
  if (result == 0 && old != nullptr) old->sa_mask.__val[0] &= ~agent::kSampleSignalBit;
  return result;
}

}  // extern "C"
