#include "attach/safe_point.h"

#include <linux/futex.h>
#include <sys/syscall.h>

#include <algorithm>
#include <array>
#include <vector>

#include "arch/registers.h"
#include "arch/system_call.h"

namespace dowse::attach {
namespace {

unwind::Ending Unwind(const ThreadSnapshot& thread, const AddressMap& map,
                      std::vector<unwind::Frame>& frames) {
  unwind::Registers registers = thread.registers;
  const unwind::StackCopy stack{registers.values[arch::kSp],
                                std::as_bytes(std::span(thread.stack))};
  return unwind::Unwind(registers, stack, map.mappings(), frames);
}

// The allocator makes none of these, but for short reads of settings and a seed.
bool HasDoneInputOrOutput(const process::SyscallState& call) {
  constexpr auto kCalls = std::to_array<long>(
      {SYS_write,    SYS_pread64,  SYS_pwrite64,         SYS_readv,           SYS_writev,
       SYS_preadv,   SYS_pwritev,  SYS_sendto,           SYS_recvfrom,        SYS_sendmsg,
       SYS_recvmsg,  SYS_sendfile, SYS_splice,           SYS_copy_file_range, arch::kPollCall,
       SYS_ppoll,    SYS_pselect6, arch::kEpollWaitCall, SYS_epoll_pwait,     SYS_fsync,
       SYS_fdatasync});
  return std::ranges::count(kCalls, call.system_call) != 0 ||
         (call.system_call == SYS_read && call.arguments[2] > 1024) ||
         (call.system_call == SYS_getrandom && call.arguments[1] > 8);
}

// glibc's own locks wait for the value 2, and the thread may hold another of them.
bool IsIdle(const process::SyscallState& wait) {
  const bool wants_lock = wait.system_call == SYS_futex &&
                          (wait.arguments[1] & FUTEX_CMD_MASK) == FUTEX_WAIT &&
                          static_cast<uint32_t>(wait.arguments[2]) == 2;
  return wait.state == process::SyscallState::State::kBlocked ? !wants_lock
                                                              : HasDoneInputOrOutput(wait);
}

// As all threads of a deadlocked program may. libc's own callers of that function have a frame.
bool AwaitsProgramsMutex(std::span<const FrameFacts> frames, const process::SyscallState& wait) {
  const auto caller = std::ranges::find_if(
      frames, [](const FrameFacts& frame) { return frame.role != Role::kLibc; });
  return wait.state == process::SyscallState::State::kBlocked && caller != frames.begin() &&
         caller != frames.end() && caller[-1].locks_mutex;
}

bool IsGuarded(const process::Region& stack, const AddressMap& map) {
  constexpr uint64_t kLargestGuard = 1 << 20;
  const process::Region* below = map.RegionAt(stack.start - 1);
  return below != nullptr && !below->is_readable && below->end - below->start <= kLargestGuard;
}

// Whether writing there can only hit free stack or a guard page.
bool HasRoomBelowStackPointer(const ThreadSnapshot& thread, const AddressMap& map) {
  using Kind = unwind::FrameRule::Kind;
  const process::Region* stack = map.RegionAt(thread.registers.values[arch::kSp]);
  if (stack == nullptr) return false;
  // A program may also give a thread a stack among its data.
  if (!stack->is_main_stack && !IsGuarded(*stack, map)) return false;
  if (!stack->is_main_stack && stack != map.RegionAt(thread.thread_pointer)) return true;
  // A coroutine's or a handler's stack may be an array on the thread's own.
  std::vector<unwind::Frame> frames;
  return Unwind(thread, map, frames) == unwind::Ending::kRoot &&
         std::ranges::none_of(frames, [](const unwind::Frame& frame) {
           return frame.rule != nullptr &&
                  (frame.rule->kind == Kind::kContextRoot || frame.rule->kind == Kind::kSignal);
         });
}

}  // namespace

bool IsSafePoint(std::span<const FrameFacts> frames, const process::SyscallState& wait) {
  // Most of libc has no symbols, so wherever a thread was interrupted in it may be inside malloc.
  // glibc never yields by itself, but another allocator may while it holds a lock.
  bool was_interrupted =
      !IsIdle(wait) && wait.system_call != SYS_sched_yield && !AwaitsProgramsMutex(frames, wait);
  for (const FrameFacts& frame : frames) {
    switch (frame.role) {
      case Role::kLibc:
        if (was_interrupted || frame.walks_libraries) return false;
        break;
      case Role::kProgramWithAllocator:
        if (!IsIdle(wait)) return false;
        break;
      case Role::kOther:
        break;
      default:
        return false;
    }
    was_interrupted = frame.is_signal;
  }
  return true;
}

Safety Judge(const ThreadSnapshot& thread, const AddressMap& map,
             std::span<const process::AddressRange> malloc_code) {
  if (thread.stack.empty() || !map.Knows(thread.registers.values[arch::kPc]))
    return Safety::kMapIsStale;
  std::vector<unwind::Frame> frames;
  const unwind::Ending ending = Unwind(thread, map, frames);
  std::vector<FrameFacts> facts;
  facts.reserve(frames.size());
  for (const unwind::Frame& frame : frames) {
    Role role = map.RoleOf(frame.mapping);
    const auto holds_it = [&](const auto& code) { return code.Contains(frame.address); };
    if (!malloc_code.empty() && role == Role::kProgramWithAllocator) role = Role::kOther;
    if (std::ranges::any_of(malloc_code, holds_it)) role = Role::kAllocator;
    facts.push_back({role, map.libc().walks_libraries.Contains(frame.address),
                     frame.rule != nullptr && frame.rule->kind == unwind::FrameRule::Kind::kSignal,
                     std::ranges::any_of(map.libc().locks_mutex, holds_it)});
  }
  if (!IsSafePoint(facts, thread.wait)) return Safety::kUnsafe;
  return ending == unwind::Ending::kBinaryMissing ? Safety::kNeedsTables : Safety::kSafe;
}

ptrace::StackRoom FindStackRoom(const ThreadSnapshot& thread, const AddressMap& map) {
  const uint64_t sp = thread.registers.values[arch::kSp];
  if (HasRoomBelowStackPointer(thread, map)) {
    map.memory().Read<char>(sp - ptrace::kMostSavedBytes);  // Makes the main stack grow that far.
    return {.is_below_stack_pointer = true};
  }
  // Should the tracer die, a signal's handler may run below the saved state.
  constexpr size_t kBlankBytes = 3 * ptrace::kMostSavedBytes;
  const auto is_blank = [&](uint64_t start) {
    return sp - start > kBlankBytes + ptrace::kMostSavedBytes &&
           map.memory().ReadUpTo(start, kBlankBytes) == std::string(kBlankBytes, '\0');
  };
  const process::Region* own =
      thread.is_first ? map.MainStack() : map.RegionAt(thread.thread_pointer);
  if (own == nullptr || (!own->is_main_stack && !IsGuarded(*own, map))) return {};
  if (own->end - own->start > kBlankBytes && is_blank(own->start))
    return {own->start + kBlankBytes};
  // The main stack has been used to its end, but the read makes it grow.
  const uint64_t below = own->start - kBlankBytes - 2 * ptrace::kMostSavedBytes;
  const bool is_new = own->is_main_stack && map.RegionAt(below) == nullptr && is_blank(below);
  return {is_new ? below + kBlankBytes : 0};
}

bool OpenTablesFor(const ThreadSnapshot& thread, AddressMap& map) {
  for (std::vector<unwind::Frame> frames;
       Unwind(thread, map, frames) == unwind::Ending::kBinaryMissing; frames.clear()) {
    if (!map.OpenTables(*frames.back().mapping)) return false;
  }
  return true;
}

void OpenLikelyTables(const process::SyscallState& wait, AddressMap& map) {
  if (wait.state != process::SyscallState::State::kBlocked) return;
  const std::string bytes = map.memory().ReadUpTo(wait.sp, kMostStackBytes);
  const unwind::StackCopy stack{0, std::as_bytes(std::span(bytes))};
  for (uint64_t at = 0, word = wait.pc; at < bytes.size();
       word = stack.Read(at).value_or(0), at += 8) {
    const unwind::Mapping* mapping = unwind::MappingAt(map.mappings(), word);
    if (mapping != nullptr && mapping->call_frames == nullptr && map.Knows(word))
      map.OpenTables(*mapping);
  }
}

}  // namespace dowse::attach
