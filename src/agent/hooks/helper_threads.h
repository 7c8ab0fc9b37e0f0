// libc installs its own handler for the agent's signal when it first needs one. pthread_create is
// the usual occasion, and these are the others.
#pragma once

namespace dowse::agent {

// Asks for the redirects that take the signal back afterwards, if that is still to come.
void HookHelperThreads();

}  // namespace dowse::agent
