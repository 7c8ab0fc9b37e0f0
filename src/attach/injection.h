// Has a stopped thread load the agent and give it a request.
#pragma once

#include <functional>

#include "attach/address_map.h"
#include "attach/payload.h"
#include "attach/process_patches.h"
#include "ptrace/tracee.h"
#include "wire/attach_request.h"

namespace dowse::attach {

struct Injection {
  const Payload& payload;
  const wire::AttachRequest& request;
  ProcessPatches& patches;
  pid_t pid;
  pid_t tid;

  // If set, it is given a socket that the thread has made in its own network namespace.
  std::function<void(UniqueFd)> take_socket;
};

struct Answer {
  wire::Reply reply = wire::Reply::kNone;
  uint64_t pending_patches = 0;  // As in wire::PatchPlans.
};

// The thread must be at a safe point.
Result<Answer> Inject(ptrace::Tracee& tracee, const AddressMap& map, const Injection& injection,
                      ptrace::StackRoom room);

// Whether the agent's system calls could kill it. The thread may be null, if nothing is stopped.
Status CheckSeccomp(pid_t tid, const ptrace::Tracee* tracee);

Status ForbiddenBySeccomp();

}  // namespace dowse::attach
