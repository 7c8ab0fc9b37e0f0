// Decides whether a stopped thread may load a library: it must hold no lock of the allocator's, the
// loader's or the agent's.
#pragma once

#include <span>
#include <string>

#include "attach/address_map.h"
#include "process/threads.h"
#include "ptrace/tracee.h"
#include "unwind/machine.h"

namespace dowse::attach {

inline constexpr size_t kMostStackBytes = 128 << 10;

struct ThreadSnapshot {
  unwind::Registers registers;
  process::SyscallState wait;
  uint64_t thread_pointer = 0;
  bool is_first = false;  // Of its process.
  std::string stack;
};

struct FrameFacts {
  Role role = Role::kOther;      // Of the module that it is in.
  bool walks_libraries = false;  // It is dl_iterate_phdr's.
  bool is_signal = false;        // Its caller was interrupted.
  bool locks_mutex = false;      // It is pthread_mutex_lock's.
};

// The decision itself. `frames` are innermost first, and `wait` is the thread's last system call.
bool IsSafePoint(std::span<const FrameFacts> frames, const process::SyscallState& wait);

enum class Safety : uint8_t { kSafe, kUnsafe, kNeedsTables, kMapIsStale };

// With `malloc_code`, the rest of a program that has its own allocator is as safe as any other.
Safety Judge(const ThreadSnapshot& thread, const AddressMap& map,
             std::span<const process::AddressRange> malloc_code = {});

// A coroutine's or a signal handler's stack may be tiny, and lie among the program's data. The room
// is then at the far end of the thread's own stack, if that has never been used. There may be none.
ptrace::StackRoom FindStackRoom(const ThreadSnapshot& thread, const AddressMap& map);

// Call this after kNeedsTables, once the thread runs again. False if some cannot be had.
bool OpenTablesFor(const ThreadSnapshot& thread, AddressMap& map);

// For a blocked thread: opens every table that its stack might need, so that one stop is enough.
void OpenLikelyTables(const process::SyscallState& wait, AddressMap& map);

}  // namespace dowse::attach
