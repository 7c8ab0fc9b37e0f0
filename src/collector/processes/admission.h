// Decides who a hello is about, and whether that process may enter the recording.
//
// Any recorded program can read the secret and forge a hello. So identities come from the
// kernel, and what a hello says only ever describes its sender.
#pragma once

#include <sys/socket.h>
#include <sys/types.h>

#include <optional>
#include <string>
#include <vector>

#include "base/files.h"
#include "wire/session.h"

namespace dowse::collector {

struct Arrival {
  wire::Hello hello;
  pid_t pid = 0;  // As numbered in our namespace.
  std::vector<std::string> command;
  UniqueFd pidfd;
  UniqueFd memory;
  UniqueFd executable;
};

// Sets the arrival's pid, and closes the descriptors that are not what they should be. `sender` is
// from the socket. With an `owner`, only that user's processes are admitted.
bool Admit(Arrival& arrival, const ucred& sender, std::optional<uid_t> owner);

}  // namespace dowse::collector
