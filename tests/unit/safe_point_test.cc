// Whether a stopped thread may load a library, by its frames and its last system call.
#include "attach/safe_point.h"

#include <gtest/gtest.h>
#include <linux/futex.h>
#include <rapidcheck/gtest.h>
#include <sys/syscall.h>

#include <vector>

namespace dowse::attach {
namespace {

using process::SyscallState;
using Stack = std::vector<FrameFacts>;  // Innermost first.

constexpr FrameFacts kProgram{Role::kOther};
constexpr FrameFacts kLibc{Role::kLibc};
constexpr FrameFacts kOwnAllocator{Role::kProgramWithAllocator};
constexpr FrameFacts kTrampoline{.role = Role::kLibc, .is_signal = true};

constexpr SyscallState BlockedIn(long call, std::array<uint64_t, 4> arguments = {}) {
  return {.state = SyscallState::State::kBlocked, .system_call = call, .arguments = arguments};
}
constexpr SyscallState ReturningFrom(long call, std::array<uint64_t, 4> arguments = {}) {
  return {.state = SyscallState::State::kRunnable, .system_call = call, .arguments = arguments};
}
constexpr SyscallState kRunning = ReturningFrom(-1);
constexpr SyscallState kAsleep = BlockedIn(SYS_ppoll);

rc::Gen<Stack> StacksOf(const Stack& frames) {
  return rc::gen::container<Stack>(rc::gen::elementOf(frames));
}

Stack Joined(Stack inner, const Stack& outer) {
  inner.insert(inner.end(), outer.begin(), outer.end());
  return inner;
}

RC_GTEST_PROP(SafePoint, IsAnywhereInTheProgramThatLibcCalled, ()) {
  const Stack callers = *StacksOf({kProgram, kLibc});
  RC_ASSERT(IsSafePoint(Joined({kProgram}, callers), kRunning));
  RC_ASSERT(IsSafePoint(Joined({kLibc}, callers), kAsleep));
  RC_ASSERT(!IsSafePoint(Joined({kLibc}, callers), kRunning));
}

TEST(SafePoint, IsInAWaitForTheProgramsOwnMutex) {
  constexpr FrameFacts kMutex{.role = Role::kLibc, .locks_mutex = true};
  constexpr SyscallState kWaiting = BlockedIn(SYS_futex, {0, FUTEX_WAIT_PRIVATE, 2});
  EXPECT_TRUE(IsSafePoint(Stack{kLibc, kMutex, kProgram}, kWaiting));
  EXPECT_FALSE(IsSafePoint(Stack{kLibc, kMutex, kProgram}, kRunning));
  EXPECT_FALSE(IsSafePoint(Stack{kLibc, kMutex, kLibc, kProgram}, kWaiting));
  EXPECT_FALSE(IsSafePoint(Stack{kLibc, kMutex, kOwnAllocator}, kWaiting));
  EXPECT_FALSE(IsSafePoint(Stack{kLibc, kMutex, {Role::kLoader}, kProgram}, kWaiting));
}

RC_GTEST_PROP(SafePoint, IsNeverUnderAFrameThatMayHoldALock, ()) {
  const auto others = StacksOf({kProgram, kLibc, kTrampoline, kOwnAllocator});
  const FrameFacts holder =
      *rc::gen::elementOf(Stack{{Role::kLoader},
                                {Role::kAgent},
                                {Role::kAllocator},
                                {.role = Role::kLibc, .walks_libraries = true}});
  const Stack stack = Joined(Joined(*StacksOf({kProgram}), {holder}), *others);
  RC_ASSERT(!IsSafePoint(stack, kRunning) && !IsSafePoint(stack, kAsleep));
}

RC_GTEST_PROP(SafePoint, DependsOnWhatAHandlerHasInterrupted, ()) {
  const auto plain = StacksOf({kProgram, kLibc});
  const Stack handler = Joined(*plain, {kProgram, kTrampoline});
  const Stack callers = *plain;
  RC_ASSERT(IsSafePoint(Joined(Joined(handler, {kProgram}), callers), kAsleep));
  RC_ASSERT(!IsSafePoint(Joined(Joined(handler, {kLibc}), callers), kAsleep));
}

TEST(SafePoint, InAProgramWithItsOwnAllocatorIsOnlyWhereItIsIdle) {
  EXPECT_TRUE(IsSafePoint(Stack{kLibc, kOwnAllocator}, kAsleep));
  EXPECT_FALSE(IsSafePoint(Stack{kProgram, kOwnAllocator}, kRunning));
}

TEST(SafePoint, IsNotAWaitForALockOfLibcs) {
  const Stack stack{kLibc, kProgram};
  EXPECT_FALSE(IsSafePoint(stack, BlockedIn(SYS_futex, {0, FUTEX_WAIT_PRIVATE, 2})));
  EXPECT_TRUE(IsSafePoint(stack, BlockedIn(SYS_futex, {0, FUTEX_WAIT_PRIVATE, 0})));
  EXPECT_TRUE(IsSafePoint(stack, BlockedIn(SYS_futex, {0, FUTEX_WAIT_BITSET_PRIVATE, 2})));
}

TEST(SafePoint, IsAfterACallThatTheAllocatorNeverMakes) {
  const Stack stack{kLibc, kProgram};
  for (const SyscallState& call : {ReturningFrom(SYS_write), ReturningFrom(SYS_read, {0, 0, 4096}),
                                   ReturningFrom(SYS_getrandom, {0, 64})})
    EXPECT_TRUE(IsSafePoint(stack, call)) << call.system_call;
  for (const SyscallState& call :
       {ReturningFrom(SYS_mmap), ReturningFrom(SYS_brk), ReturningFrom(SYS_read, {0, 0, 1024}),
        ReturningFrom(SYS_getrandom, {0, 8})})
    EXPECT_FALSE(IsSafePoint(stack, call)) << call.system_call;
}

}  // namespace
}  // namespace dowse::attach
