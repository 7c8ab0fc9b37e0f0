// Gives an order to the agent of a prepared process, by a signal and without ptrace.
#pragma once

#include "attach/target.h"
#include "wire/order.h"

namespace dowse::attach {

// Whether it has a dormant agent, which is known to handle the signal.
bool IsPrepared(pid_t pid);

Result<wire::Reply> Wake(const Target& target, const wire::Order& order);

}  // namespace dowse::attach
