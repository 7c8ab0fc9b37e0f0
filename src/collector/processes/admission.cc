#include "collector/processes/admission.h"

#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include <utility>

#include "process/facts.h"
#include "process/pidfd.h"
#include "process/threads.h"

namespace dowse::collector {
namespace {

using wire::HelloKind;

bool BringsRings(HelloKind kind) {
  return kind == HelloKind::kNewImage || kind == HelloKind::kForked || kind == HelloKind::kAttached;
}

// A page of a huge-page file can be refused, which would be a SIGBUS in dowse.
bool IsOrdinaryMemory(int fd) {
  struct statfs system {};
  return fstatfs(fd, &system) == 0 && system.f_type == TMPFS_MAGIC;
}

bool IsRegularFile(int fd) {
  struct stat status {};
  return fstat(fd, &status) == 0 && S_ISREG(status.st_mode);
}

// The sender may have ended since, which leaves its child to another parent.
bool MayHaveSpawned(const ucred& sender, pid_t child) {
  const process::StatusFile status(child);
  return !status.exists() || std::cmp_equal(status.Number("PPid"), sender.pid) ||
         status.Number("Uid") == sender.uid;
}

// /proc gives a process to root as soon as it has let go of its memory.
bool HasMemory(pid_t pid) {
  return !process::StatusFile(process::LiveThreadOf(pid)).Words("VmSize").empty();
}

}  // namespace

bool Admit(Arrival& arrival, const ucred& sender, std::optional<uid_t> owner) {
  const HelloKind kind = arrival.hello.kind;
  if (!BringsRings(kind) || !IsOrdinaryMemory(arrival.memory.get())) arrival.memory = {};
  if (!IsRegularFile(arrival.executable.get())) arrival.executable = {};
  if (owner && sender.uid != *owner) return false;

  const std::optional<pid_t> pid = process::PidOf(arrival.pidfd.get());
  // Without a pidfd a process counts as ended, so its pid is never followed to another process.
  if (!pid && !process::HasExited(arrival.pidfd.get())) arrival.pidfd = {};
  if (kind == HelloKind::kUnseenSpawn) {
    // The number of a child that has been reaped is only a label.
    arrival.pid = pid.value_or(arrival.hello.spawned_pid);
    return !pid || MayHaveSpawned(sender, *pid);
  }
  arrival.pid = sender.pid;
  if (pid && *pid != sender.pid) return false;
  return !arrival.memory.valid() || process::BelongsTo(sender.pid, owner) || !HasMemory(sender.pid);
}

}  // namespace dowse::collector
