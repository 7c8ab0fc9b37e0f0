// Starting, joining a recording, forking and stopping.
#pragma once

#include "wire/session.h"
#include "wire/shared_memory.h"

namespace dowse::agent {

// Finds the real allocator and joins the recording. Hooks may run before constructors do, so each
// calls this before it needs either.
void EnsureStarted();

// Makes the calling thread part of the present session. False if nothing is being recorded.
bool JoinSession();

// Starts a recording in a process that has been running without one.
bool JoinLate(const wire::Config& config);

// Gives up what a stopped recording holds.
void ReleaseSession();

// From here on the program runs at full speed.
void StopRecording(wire::GaveUp why = wire::GaveUp::kNo);

// Yama lets only ancestors trace a process, and the helper that stops it for a scan is none.
void AllowLeakScan();

void NoteExit(int code);
void NoteCpuTime();
void NoteUnreachedChild();

// Calls to an allocator can escape the hooks, here and in the children that are forked from now on.
void NoteBypass();
void NoteUnhookedSlots(uint32_t count);

void AfterForkInChild();

}  // namespace dowse::agent
