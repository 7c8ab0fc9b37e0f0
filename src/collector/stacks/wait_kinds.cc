#include "collector/stacks/wait_kinds.h"

#include <fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "capture/waits.h"
#include "wire/mutex_layout.h"

namespace dowse::collector {
namespace {

namespace proto = capture::proto;
using capture::Primitive;

constexpr int32_t kHighestTid = 1 << 22;

template <typename T>
std::optional<T> ReadAt(int memory, uint64_t address) {
  T value;
  return pread(memory, &value, sizeof value, static_cast<off_t>(address)) == sizeof value
             ? std::optional(value)
             : std::nullopt;
}

// Without libc's debug symbols, a condition variable that takes its mutex back has the same names
// as one that waits.
std::optional<AwaitedLock> MutexAt(const process::SyscallState& where, int memory) {
  constexpr uint32_t kKindBits = 0x3f3;
  const auto expected = static_cast<uint32_t>(where.arguments[2]);
  const int operation = static_cast<int>(where.arguments[1]) & FUTEX_CMD_MASK;
  const bool inherits = operation == FUTEX_LOCK_PI || operation == FUTEX_LOCK_PI2;
  const bool has_tid = inherits || (expected & FUTEX_WAITERS) != 0;
  if (!has_tid && expected != wire::GlibcMutex::kAwaited) return std::nullopt;
  const auto mutex = ReadAt<wire::GlibcMutex>(memory, where.arguments[0]);
  if (!mutex || mutex->owner <= 0 || mutex->owner > kHighestTid || mutex->users == 0 ||
      (mutex->kind & ~kKindBits) != 0 || mutex->is_plain() == has_tid ||
      (has_tid ? static_cast<int32_t>(mutex->word & FUTEX_TID_MASK) != mutex->owner
               : mutex->word > wire::GlibcMutex::kAwaited))
    return std::nullopt;
  return AwaitedLock{where.arguments[0], proto::Lock::MUTEX, mutex->owner};
}

// Readers and the next writer wait on one word, and later writers on the other.
std::optional<AwaitedLock> ReadWriteLockAt(const process::SyscallState& where, int memory) {
  using Lock = wire::GlibcReadWriteLock;
  constexpr uint32_t kIsAwaited = 2;
  const uint64_t word = where.arguments[0];
  const uint64_t address = (word & ~uint64_t{7}) - offsetof(Lock, phase_word);
  const auto lock = ReadAt<Lock>(memory, address);
  if ((static_cast<int>(where.arguments[1]) & FUTEX_CMD_MASK) != FUTEX_WAIT_BITSET ||
      (static_cast<uint32_t>(where.arguments[2]) & ~1U) != kIsAwaited || !lock ||
      lock->padding != 0 || (lock->readers & Lock::kHasWriter) == 0 ||
      (lock->writers_word & ~kIsAwaited) != 1 || lock->phase_word > 3 || lock->writer < 0 ||
      lock->writer > kHighestTid)
    return std::nullopt;
  return AwaitedLock{address, proto::Lock::READ_WRITE, lock->writer};
}

proto::Cut KindOfCall(const process::SyscallState& where) {
  // With no descriptors, these are sleeps.
  const auto poll = [&](size_t count) {
    return static_cast<uint32_t>(where.arguments.at(count)) != 0 ? proto::CUT_WAIT_POLL
                                                                 : proto::CUT_WAIT_SLEEP;
  };
  switch (where.system_call) {
#ifdef SYS_poll  // Newer architectures have only the others.
    case SYS_poll:
      return poll(1);
    case SYS_select:
      return poll(0);
    case SYS_epoll_wait:
      return proto::CUT_WAIT_POLL;
    case SYS_pause:
      return proto::CUT_WAIT_SLEEP;
#endif
    case SYS_ppoll:
      return poll(1);
    case SYS_pselect6:
      return poll(0);
    case SYS_epoll_pwait:
    case SYS_epoll_pwait2:
    case SYS_accept:
    case SYS_accept4:
    case SYS_io_getevents:
    case SYS_io_uring_enter:
    case SYS_rt_sigtimedwait:
    case SYS_rt_sigsuspend:
      return proto::CUT_WAIT_POLL;
    case SYS_nanosleep:
    case SYS_clock_nanosleep:
      return proto::CUT_WAIT_SLEEP;
    case SYS_read:
    case SYS_readv:
    case SYS_pread64:
    case SYS_preadv:
    case SYS_preadv2:
    case SYS_recvfrom:
    case SYS_recvmsg:
    case SYS_recvmmsg:
    case SYS_msgrcv:
    case SYS_mq_timedreceive:
      return proto::CUT_WAIT_READ;
    case SYS_write:
    case SYS_writev:
    case SYS_pwrite64:
    case SYS_pwritev:
    case SYS_pwritev2:
    case SYS_sendto:
    case SYS_sendmsg:
    case SYS_sendmmsg:
    case SYS_sendfile:
    case SYS_fsync:
    case SYS_fdatasync:
    case SYS_sync_file_range:
    case SYS_msync:
      return proto::CUT_WAIT_WRITE;
    case SYS_wait4:
    case SYS_waitid:
      return proto::CUT_WAIT_JOIN;
    case SYS_flock:
      return proto::CUT_WAIT_LOCK;
    case SYS_fcntl:
      return where.arguments[1] == F_SETLKW || where.arguments[1] == F_OFD_SETLKW
                 ? proto::CUT_WAIT_LOCK
                 : proto::CUT_WAIT_OTHER;
    default:
      return proto::CUT_WAIT_OTHER;
  }
}

}  // namespace

AwaitedLock LockAwaitedBy(const process::SyscallState& where, int memory) {
  if (const auto mutex = MutexAt(where, memory)) return *mutex;
  return ReadWriteLockAt(where, memory).value_or(AwaitedLock{where.arguments[0]});
}

proto::Cut WaitKinds::Of(capture::StackId stack, const process::SyscallState& where, int memory,
                         uint64_t runtime) {
  // A wait with a timeout goes on as this once it has been interrupted, with the same arguments.
  const bool is_restarted = where.system_call == SYS_restart_syscall;
  if (where.system_call != SYS_futex && !is_restarted) return KindOfCall(where);
  if (MutexAt(where, memory) || IsInRuntime(where.arguments[0], runtime))
    return proto::CUT_WAIT_LOCK;
  const proto::Cut named = OfFutex(stack);
  if (named != proto::CUT_WAIT_OTHER) return named;
  if (ReadWriteLockAt(where, memory)) return proto::CUT_WAIT_LOCK;
  if (!is_restarted) return named;
  // A clock's number, where poll has a pointer.
  return where.arguments[0] <= CLOCK_TAI ? proto::CUT_WAIT_SLEEP : proto::CUT_WAIT_POLL;
}

bool WaitKinds::IsInRuntime(uint64_t address, uint64_t runtime) {
  const unwind::Mapping* module = runtime != 0 ? modules_.At(address) : nullptr;
  if (module == nullptr) return false;
  const auto variable =
      names_.VariableAt(capture::ModuleId{module->module}, address - module->bias);
  return variable && address - variable->offset == runtime;
}

proto::Cut WaitKinds::OfFutex(capture::StackId stack) {
  const auto [entry, is_new] = by_stack_.try_emplace(stack);
  if (is_new) entry->second = GoByNames(stack);
  return entry->second;
}

// The innermost primitive decides. But a lock's slow path may also serve to await a condition, as
// in Abseil.
proto::Cut WaitKinds::GoByNames(capture::StackId stack) {
  constexpr int kMostFrames = 10;
  proto::Cut found = proto::CUT_WAIT_OTHER;
  for (int depth = 0; depth < kMostFrames && stack != capture::StackId{}; ++depth) {
    const capture::StackTree::FrameRow& frame = tree_.RowOf(tree_.RowOf(stack).second);
    stack = tree_.RowOf(stack).first;
    auto functions =
        names_.FunctionsAt(frame.module, frame.address, LocalNames::Detail::kFunctions);
    if (functions.empty()) continue;
    // A lock of the program's own may be inlined into its user.
    if (depth < 2 && capture::PrimitiveOf(functions[0].function) == Primitive::kNone)
      functions = names_.FunctionsAt(frame.module, frame.address, LocalNames::Detail::kLines);
    for (const symbols::Location& location : functions) {
      const Primitive primitive = capture::PrimitiveOf(location.function);
      if (found == proto::CUT_WAIT_LOCK &&
          location.function.find("Mutex::Await") != std::string::npos)
        return proto::CUT_WAIT_CONDITION;
      if (found == proto::CUT_WAIT_LOCK && primitive != Primitive::kLock) return found;
      if (primitive == Primitive::kLock) found = proto::CUT_WAIT_LOCK;
      if (primitive == Primitive::kCondition) return proto::CUT_WAIT_CONDITION;
      if (primitive == Primitive::kJoin) return proto::CUT_WAIT_JOIN;
      if (primitive == Primitive::kNone)
        return capture::MentionsLock(location.function) ? proto::CUT_WAIT_LOCK : found;
    }
  }
  return found;
}

}  // namespace dowse::collector
