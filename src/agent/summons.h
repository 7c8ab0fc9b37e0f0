// Joining and leaving a recording while the program runs; src/wire/order.h is the protocol.
#pragma once

#include <ucontext.h>

#include <csignal>

namespace dowse::agent {

// For an agent that came with the program: it can now be woken, and a daemon may want it at once.
void LieDormant();

// These keep a fork and a change of hooks apart.
void BeforeFork();
void AfterForkInParent();

void OnWakeSignal(const siginfo_t& information, ucontext_t& interrupted);

// Ends a summoned recording whose collector has died. Cheap enough for every slow path.
void WatchCollector();

// Once a summoned recording has ended, undoes what it did. Call only from an allocation hook.
void LeaveIfDismissed();

}  // namespace dowse::agent
