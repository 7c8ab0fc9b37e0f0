// Sends the event API's calls to Sysprof, for a program that runs under it.
#pragma once

#include "wire/backend.h"

namespace dowse::api {

// Null unless the environment offers Sysprof's socket. The result also passes each call on to
// `agent` while `agent_flag` is raised, since dowse may yet attach.
const wire::Backend* ConnectToSysprof(char** environment, const wire::Backend& agent,
                                      const int& agent_flag);

}  // namespace dowse::api
