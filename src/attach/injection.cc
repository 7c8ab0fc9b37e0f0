#include "attach/injection.h"

#include <fcntl.h>
#include <linux/capability.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include <cstring>

#include "arch/pages.h"
#include "attach/target.h"
#include "process/facts.h"
#include "process/pidfd.h"
#include "wire/listening.h"
#include "wire/seccomp.h"
#include "wire/shared_memory.h"

namespace dowse::attach {
namespace {

using namespace std::chrono_literals;
using wire::Bootstrap;
using wire::Reply;

constexpr uint64_t kStackBytes = 324 << 10;  // The plans lie at its far end.
constexpr auto kLongestLockWait = 3ms;
constexpr auto kLongestCall = 5s;

Status Failed(const char* what, long result) {
  if (result == -ESRCH)
    return absl::UnavailableError("the thread that dowse had chosen has ended. Try again");
  return Error("it cannot {}: {}. Check its limits and its security policy", what,
               std::generic_category().message(static_cast<int>(-result)));
}

// What the thread holds on our behalf, until this is destroyed.
class BootstrapCall {
 public:
  BootstrapCall(ptrace::Tracee& tracee, const AddressMap& map, const Injection& injection)
      : tracee_(tracee), map_(map), injection_(injection) {}
  BootstrapCall(const BootstrapCall&) = delete;
  BootstrapCall& operator=(const BootstrapCall&) = delete;

  ~BootstrapCall() {
    if (file_ >= 0) tracee_.SystemCall(SYS_close, {static_cast<uint64_t>(file_)});
    const uint64_t start = keeps_gate_ ? StackBottom() : base_;
    if (base_ > 0) tracee_.SystemCall(SYS_munmap, {start, base_ + Bytes() - start});
  }

  Status MapMemory() {
    base_ = tracee_.SystemCall(
        SYS_mmap, {0, Bytes(), PROT_READ | PROT_WRITE,
                   MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_STACK, UINT64_MAX});
    return base_ < 0 ? Failed("map memory for the agent", base_) : Status();
  }

  Status FetchSocket() {
    const long socket = tracee_.SystemCall(SYS_socket, {AF_UNIX, wire::kSocketType});
    if (socket < 0) return Failed("make a socket", socket);
    auto ours = Duplicate(socket);
    tracee_.SystemCall(SYS_close, {static_cast<uint64_t>(socket)});
    DOWSE_TRY(ours.status());
    injection_.take_socket(*std::move(ours));
    return {};
  }

  // The file has no name, so it needs nothing of the process's file system but /proc.
  Status MapAgent() {
    const uint64_t name = StackBottom();
    tracee_.Write(name, wire::kLibraryFileName);
    file_ = tracee_.SystemCall(SYS_memfd_create, {name, MFD_CLOEXEC});
    if (file_ < 0) return Failed("make a file for the agent", file_);
    const auto ours = Duplicate(file_);
    DOWSE_TRY(ours.status());
    if (!WriteAll(ours->get(), injection_.payload.bytes))
      return SystemError("cannot copy the agent");
    const long code = tracee_.SystemCall(
        SYS_mmap, {static_cast<uint64_t>(base_), injection_.payload.bytes.size(),
                   PROT_READ | PROT_EXEC, MAP_PRIVATE | MAP_FIXED, static_cast<uint64_t>(file_)});
    return code < 0 ? Failed("map the agent", code) : Status();
  }

  Result<Answer> Run() {
    const wire::PatchPlans& plans = injection_.patches.plans();
    const Bootstrap given = MakeBootstrap();
    const uint64_t address = StackBottom() + kStackBytes - sizeof given;
    if (!tracee_.Write(StackBottom(), {reinterpret_cast<const char*>(&plans), plans.bytes()}) ||
        !tracee_.Write(address, {reinterpret_cast<const char*>(&given), sizeof given}) ||
        !tracee_.Call(base_ + injection_.payload.entry_offset, address, address))
      return Failed("", -ESRCH);
    const auto outcome = Await(address);
    tracee_.EndCall();
    DOWSE_TRY(outcome.status());
    if (outcome->reply != Reply::kNotLoaded || injection_.request.verb == wire::Verb::kDetach)
      return Answer{outcome->reply, map_.memory().Read<uint64_t>(StackBottom()).value_or(0)};
    return Error("it cannot load the agent ({}). It needs /proc to be mounted",
                 outcome->error[0] != '\0'
                     ? std::string(outcome->error.data(),
                                   strnlen(outcome->error.data(), outcome->error.size()))
                     : "its loader does not say why");
  }

 private:
  // In order: the file, the gate and the stack.
  uint64_t StackOffset() const {
    return (injection_.payload.entry_offset + wire::kGateDistance) / kPageBytes * kPageBytes +
           kPageBytes;
  }
  uint64_t StackBottom() const { return base_ + StackOffset(); }
  uint64_t Bytes() const { return StackOffset() + kStackBytes; }

  Result<UniqueFd> Duplicate(long number) const {
    constexpr int kOfThread =
        O_EXCL;  // Since Linux 6.9. It is needed if the first thread has ended.
    UniqueFd pidfd(static_cast<int>(syscall(SYS_pidfd_open, injection_.tid, kOfThread)));
    if (!pidfd.valid()) pidfd = process::OpenPidfd(injection_.pid);
    UniqueFd copy(static_cast<int>(syscall(SYS_pidfd_getfd, pidfd.get(), number, 0)));
    if (copy.valid()) return copy;
    return errno == ESRCH ? Gone() : SystemError("pidfd_getfd, which takes Linux 5.6, has failed");
  }

  Bootstrap MakeBootstrap() const {
    const Libc& libc = map_.libc();
    Bootstrap given{.dlerror_from_errno = libc.dlerror_from_errno, .file = static_cast<int>(file_)};
    const auto point = []<typename Pointer>(Pointer& pointer, uint64_t address) {
      pointer = reinterpret_cast<Pointer>(address);
    };
    point(given.dladdr, libc.dladdr);
    point(given.dlopen, libc.dlopen);
    point(given.dlsym, libc.dlsym);
    point(given.dlerror, libc.dlerror);
    point(given.errno_location, libc.errno_location);
    point(given.obey, map_.AgentEntry());
    if (process::StatusFile(injection_.pid).Number("Threads") > 1)
      point(given.register_atfork, libc.register_atfork);
    fmt::format("{}{}", wire::kInjectedPrefix, file_)
        .copy(given.path.data(), given.path.size() - 1);
    given.request = injection_.request;
    point(given.request.plans, StackBottom());
    return given;
  }

  // The thread may hold a lock that whoever is inside the loader needs, so it does not wait long
  // for that. Once it has begun, it can only go on.
  Result<Bootstrap> Await(uint64_t address) {
    const auto read = [&] { return map_.memory().Read<Bootstrap>(address).value_or(Bootstrap{}); };
    const auto has_begun = [&] { return read().has_begun; };
    const auto has_replied = [&] { return read().reply != Reply::kNone; };
    const ptrace::Deadline start = ptrace::Now();
    for (ptrace::Deadline now = start; now < start + kLongestCall; now = ptrace::Now()) {
      const auto is_done = tracee_.RunUntil(
          has_replied, has_begun() ? start + kLongestCall : now + kLongestLockWait);
      const Bootstrap outcome = read();
      if (outcome.has_begun) file_ = -1;
      keeps_gate_ = outcome.keeps_gate;
      DOWSE_TRY(is_done.status());
      // If we were held up for long, the thread has gone back to its own work.
      if (tracee_.StackPointerNow() - StackBottom() >= kStackBytes) break;
      if (*is_done) return outcome;
      if (!outcome.has_begun && tracee_.WaitsForLock())
        return absl::UnavailableError("it is always loading libraries. Try again later");
      if (ptrace::Now() < start + kLongestCall) tracee_.Resume();
    }
    tracee_.Abandon();
    if (has_replied()) return read();
    return Error(
        "the agent did not answer in time. Continue the process if it is stopped, and try again");
  }

  ptrace::Tracee& tracee_;
  const AddressMap& map_;
  const Injection& injection_;
  long file_ = -1;
  long base_ = 0;
  bool keeps_gate_ = false;
};

}  // namespace

Result<Answer> Inject(ptrace::Tracee& tracee, const AddressMap& map, const Injection& injection,
                      ptrace::StackRoom room) {
  DOWSE_TRY(tracee.Borrow(map.libc().signal_return, room));
  BootstrapCall call(tracee, map, injection);
  DOWSE_TRY(call.MapMemory());
  if (injection.take_socket) DOWSE_TRY(call.FetchSocket());
  DOWSE_TRY(call.MapAgent());
  return call.Run();
}

Status ForbiddenBySeccomp() {
  return Error(
      "its seccomp filter forbids system calls that the agent needs. Start it under `dowse run` "
      "instead");
}

Status CheckSeccomp(pid_t tid, const ptrace::Tracee* tracee) {
  const process::StatusFile status(tid);
  const uint64_t mode = status.Number("Seccomp");
  if (mode == SECCOMP_MODE_DISABLED) return {};
  Status forbidden = ForbiddenBySeccomp();
  if (mode == SECCOMP_MODE_STRICT) return forbidden;
  if (const auto filters = tracee != nullptr ? tracee->SeccompFilters() : std::nullopt)
    return std::ranges::all_of(*filters, wire::seccomp::SparesAttach) ? Status() : forbidden;
  // In one container both have the filter that they inherited, and it has spared us.
  const process::StatusFile own(getpid());
  const bool is_like_us = status.Number("Seccomp_filters") == own.Number("Seccomp_filters") &&
                          process::NamespaceOf(tid, "mnt") == process::NamespaceOf(getpid(), "mnt");
  if (own.Number("Seccomp") != SECCOMP_MODE_DISABLED
          ? is_like_us
          : tracee == nullptr && HasCapability(CAP_SYS_ADMIN))
    return {};
  return absl::PermissionDeniedError(
      "it has a seccomp filter, which dowse must read first. Run dowse with CAP_SYS_ADMIN, outside "
      "any sandbox");
}

}  // namespace dowse::attach
