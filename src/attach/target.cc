#include "attach/target.h"

#include <absl/strings/numbers.h>
#include <fcntl.h>
#include <linux/capability.h>
#include <sys/stat.h>

#include <algorithm>

#include "arch/cpu.h"
#include "arch/traced_thread.h"
#include "elf/runtime.h"
#include "process/facts.h"
#include "process/loaded_image.h"
#include "process/mappings.h"
#include "process/memory.h"
#include "process/pidfd.h"
#include "process/threads.h"
#include "wire/executable.h"

namespace dowse::attach {
namespace {

using process::BelongsTo;
using process::StatusFile;

Status Denied(const std::string& message) { return absl::PermissionDeniedError(message); }

Status WhyNoPtrace(pid_t pid) {
  const int scope = PtraceScope().value_or(0);
  if (scope == 3)
    return Denied(
        "kernel.yama.ptrace_scope is 3, which forbids ptrace. Start the program with libdowse.so.1 "
        "in LD_PRELOAD");
  if (HasCapability(CAP_SYS_PTRACE))
    return Denied(
        "the kernel refuses ptrace, although dowse has CAP_SYS_PTRACE. Check for a security module "
        "or a seccomp filter, and for CAP_DAC_READ_SEARCH");
  if (StatusFile(pid).Number("Uid") != geteuid())
    return Denied("it belongs to another user. Run dowse as that user or as root");
  if (scope == 0 || !BelongsTo(pid, geteuid()))
    return Denied(
        "it has changed its user or holds privileges. Run dowse as root, with CAP_SYS_PTRACE");
  return Denied(
      fmt::format("kernel.yama.ptrace_scope is {}. Run dowse as root, set it to 0, or start the "
                  "program with libdowse.so.1 in LD_PRELOAD",
                  scope));
}

}  // namespace

Result<Target> OpenTarget(pid_t pid, Requester requester) {
  Target target{pid, process::OpenPidfd(pid), requester};
  const StatusFile status(pid);
  if (!status.exists())
    return absl::NotFoundError("there is no such process. Look for its pid with `pgrep -a NAME`");
  if (const uint64_t leader = status.Number("Tgid"); std::cmp_not_equal(leader, pid))
    return Error("it is a thread. Attach to its process, {}", leader);
  if (!target.pidfd.valid()) return SystemError("cannot open it");
  if (pid == getpid()) return Error("it is this dowse. Give another process");
  if (!BelongsTo(pid, requester))
    return Denied("it belongs to another user or holds privileges. Ask as that user or as root");
  if (process::HasExited(target.pidfd.get())) return Gone();
  return target;
}

Status CheckProgram(pid_t pid) {
  const pid_t tid = process::LiveThreadOf(pid);
  const StatusFile status(tid);
  if (!status.exists() || status.state() == 'Z') return Gone();
  if (status.Words("VmSize").empty())
    return Error("it is a kernel thread, or is ending. Give a program's pid");
  const std::string path = fmt::format("/proc/{}/exe", tid);
  UniqueFd file = process::OpenProgramBehindLoader(tid);
  const auto executable =
      elf::Binary::Open(file.valid() ? std::move(file) : OpenRegularFile(path), "");
  if (executable != nullptr &&
      elf::DetectRuntime(*executable, /*looks_for_allocator=*/false) == elf::Runtime::kGo)
    return Error("it is a Go program, whose heap does not come from malloc. Use Go's own pprof");
  if (std::ranges::any_of(process::RegionsOf(tid), elf::IsMuslPath, &process::Region::path))
    return Error(
        "it uses musl, which cannot load the agent into a running program. Start it under `dowse "
        "run`");
  switch (wire::InspectExecutable(AT_FDCWD, path.c_str())) {
    case wire::Obstacle::kStatic:
      return Error("it is statically linked, so it cannot load the agent. Link it dynamically");
    case wire::Obstacle::kOtherArchitecture:
      return Error("it is a 32-bit program, or one for another CPU. Build it for {}", arch::kName);
    default:
      return {};
  }
}

Status CheckPtrace(pid_t pid) {
  const pid_t tid = process::LiveThreadOf(pid);
  if (!process::Memory(tid).is_open())
    return errno == EACCES || errno == EPERM ? WhyNoPtrace(pid) : Gone();
  const StatusFile status(tid);
  if (const auto tracer = static_cast<pid_t>(status.Number("TracerPid"))) {
    const std::string message = fmt::format("{} (pid {}) is tracing it. Detach that first",
                                            process::NameOf(tracer, tracer), tracer);
    const bool is_brief = process::ExecutablePathOf(tracer) == process::ExecutablePathOf(getpid());
    return is_brief ? absl::UnavailableError(message) : Denied(message);
  }
  if (std::ranges::count(status.Words(arch::kShadowStackField), arch::kShadowStackWord) != 0)
    return Denied("it runs with a shadow stack. Start it with libdowse.so.1 in LD_PRELOAD");
  return {};
}

bool HasRings(pid_t pid) {
  const std::vector<process::Region> regions = process::RegionsOf(process::LiveThreadOf(pid));
  return std::ranges::count(regions, "/memfd:dowse (deleted)", &process::Region::path) != 0;
}

std::optional<int> PtraceScope() {
  int scope = 0;
  return absl::SimpleAtoi(ReadFile("/proc/sys/kernel/yama/ptrace_scope"), &scope)
             ? std::optional(scope)
             : std::nullopt;
}

bool HasCapability(unsigned capability) {
  return (StatusFile(getpid()).Number("CapEff", 16) >> capability & 1U) != 0;
}

}  // namespace dowse::attach
