// The hooks of an agent that was not preloaded. It exports none, and redirects calls to them for as
// long as it records, so a dormant agent costs nothing. hooks/table.h says which, and when.
#pragma once

#include <cstdint>

#include "agent/linking/redirects.h"
#include "agent/state.h"

namespace dowse::agent {

void InstallLateHooks();
void RemoveLateHooks(Reach reach);

// These stay, for what could make a wake-up fail or kill: glibc takes the agent's signal over when
// the first thread starts, an exec drops its handler, and a sandbox forbids its system calls.
void InstallDormantHooks();

// A thread may still be counting down from an earlier recording.
[[gnu::always_inline]] inline void ForgetStaleCountdown() {
  if (this_thread.session_key != session.key.load(std::memory_order_relaxed)) [[unlikely]] {
    this_thread.sampler.Interrupt();
  }
}

}  // namespace dowse::agent
