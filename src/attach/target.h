// A running process, and whether dowse may and can enter it. Nothing here disturbs it.
//
// Errors in this folder are one line with the cause and the remedy. Their codes tell callers that
// the process has gone (NotFound), is being recorded (AlreadyExists), or is worth another try soon
// (Unavailable).
#pragma once

#include <sys/types.h>

#include <optional>
#include <string>
#include <vector>

#include "base/files.h"
#include "base/status.h"

namespace dowse::attach {

// On whose behalf a daemon acts. Nobody in particular has all of dowse's own rights.
using Requester = std::optional<uid_t>;

struct Target {
  pid_t pid = 0;
  UniqueFd pidfd;
  Requester requester;
};

Result<Target> OpenTarget(pid_t pid, Requester requester);

// Whether an agent can run in this kind of program.
Status CheckProgram(pid_t pid);

// Whether we have the right to ptrace it, and nobody else is doing so.
Status CheckPtrace(pid_t pid);

// True while it is recorded, and after a collector's death until the agent has noticed.
bool HasRings(pid_t pid);

inline Status Gone() { return absl::NotFoundError("it has ended"); }

// Nothing if the kernel has no Yama.
std::optional<int> PtraceScope();
bool HasCapability(unsigned capability);

}  // namespace dowse::attach
