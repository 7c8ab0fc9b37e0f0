// Gives a request to the agent of a prepared process, by a signal and without ptrace.
#pragma once

#include "attach/target.h"
#include "wire/attach_request.h"

namespace dowse::attach {

// Whether it has a dormant agent, which is known to handle the signal.
bool IsPrepared(pid_t pid);

// Advice to preload the library is no use to somebody who has done that.
Status ExplainIfUnwakeable(pid_t pid, Status refusal);

Result<wire::Reply> Wake(const Target& target, const wire::AttachRequest& request);

}  // namespace dowse::attach
