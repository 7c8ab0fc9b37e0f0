// Gets the agent into the command.
#pragma once

#include <string>

#include "base/status.h"
#include "wire/session.h"

namespace dowse::cli {

// The path is fit for LD_PRELOAD.
Result<std::string> FindAgent();

// Changes our own environment, so it is for the child. An empty `agent` preloads nothing.
void SetAgentEnvironment(const wire::Config& config, const std::string& agent);

// In the child, like the above.
void OfferSysprofSocket(int socket);

}  // namespace dowse::cli
