// Both ends of the daemon's control socket.
#pragma once

#include <optional>
#include <string>

#include "base/files.h"
#include "base/status.h"
#include "daemon/protocol.h"

namespace dowse::daemon {

struct ControlSocket {
  UniqueFd fd;
  std::string path;  // Empty if the service manager made it.
};

// Takes the socket that was passed as systemd does it, or else makes one.
Result<ControlSocket> OpenControlSocket(const std::optional<std::string>& path);

// Without a path it tries the user's own daemon, then the system's. A reply with "error" is one.
Result<Json> Ask(const std::optional<std::string>& path, const Request& request);

}  // namespace dowse::daemon
