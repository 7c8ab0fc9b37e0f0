// All that the rest of the agent knows of interpreters. The python_* files are the one behind it.
#pragma once

#include <cstddef>
#include <cstdint>

#include "agent/state.h"

namespace dowse::agent {

// Call as a recording of this image begins, once it is connected. No library may be unloaded
// meanwhile.
void HookInterpreter();

// Leaves the interpreter as it was found, unless another tool has hooked it on top.
void UnhookInterpreter();

// For the new shared memory of a forked child.
void DescribeInterpreter(wire::InterpreterFacts& facts);

// Call after mmap. An interpreter's first mapping is where one that was loaded later is found, and
// where its allocator has been chosen. Gives whether the memory is for objects that are sampled.
bool NoteMapping(uintptr_t caller, size_t bytes, int flags);

// Call before munmap, if there is an interpreter.
void PrepareForUnmapping();

// Call before each record with a stack, if there is an interpreter. False if it had to be dropped.
bool WriteInterpretedStack(ThreadWriter& writer);

// Whether threads wait for the global interpreter lock on this condition variable.
bool IsInterpretersLock(const void* condition);

inline bool HasInterpreter() { return inherited.has_interpreter.load(std::memory_order_acquire); }

}  // namespace dowse::agent
