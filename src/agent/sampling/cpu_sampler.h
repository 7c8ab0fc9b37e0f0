// Samples each thread when a timer on its own CPU clock expires.
//
// The signal is one that libc reserves, to change ids in all threads or to cancel one. So libc
// keeps it out of the program's masks, waits and handlers, and libc's handler ignores it when it
// comes from a timer. A CPU timer fires only while its thread runs, so it interrupts no wait; it is
// deleted, with any pending signal, by exec. The handler has a stack of its own, as the thread's
// may be full.
#pragma once

#include <csignal>
#include <cstdint>
#include <ctime>

#include "agent/state.h"
#include "wire/attach_request.h"

namespace dowse::agent {

inline constexpr int kSampleSignal = wire::kAgentSignal;
inline constexpr uint64_t kSampleSignalBit = uint64_t{1} << (kSampleSignal - 1);

inline bool SamplesTime() { return inherited.config.cpu_period_ns != 0 && MayCallKernel(); }

uint64_t ReadCpuClock(clockid_t clock);

void StartSamplingThread();

// Makes each thread that exists already join the session when it next runs, without waking any.
void SetJoinTimers();

void StopAllTimers();

// glibc puts its own handler back as the first thread is created.
void ClaimSampleSignal();

// Call these when the program has changed the thread's signal stack, or its mask behind libc's
// back.
void FollowSignalStack();
void FollowSignalMask();

// Whether a sample must be kept from landing on top of a handler that runs on a signal stack.
bool HasSmallSignalStack();

}  // namespace dowse::agent
