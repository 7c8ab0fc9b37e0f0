// Has a stopped thread load the agent and give it an order.
#pragma once

#include <functional>

#include "attach/address_map.h"
#include "attach/payload.h"
#include "attach/tracee.h"
#include "wire/order.h"

namespace dowse::attach {

struct Injection {
  const Payload& payload;
  const wire::Order& order;
  pid_t pid;
  pid_t tid;

  // If set, it is given a socket that the thread has made in its own network namespace.
  std::function<void(UniqueFd)> take_socket;
};

// The thread must be at a safe point.
Result<wire::Reply> Inject(Tracee& tracee, const AddressMap& map, const Injection& injection,
                           StackRoom room);

// Whether the agent's system calls could kill it. The thread may be null, if nothing is stopped.
Status CheckSeccomp(pid_t tid, const Tracee* tracee);

Status ForbiddenBySeccomp();

}  // namespace dowse::attach
