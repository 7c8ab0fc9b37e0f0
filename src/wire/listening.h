// The outer end of the sockets that agents connect to.
#pragma once

#include <sys/socket.h>

#include <optional>

#include "wire/session.h"

namespace dowse::wire {

inline constexpr int kSocketType = SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC;

// The name holds in the network namespace in which the socket was made. False sets errno.
inline bool Listen(int socket, uint64_t socket_id) {
  const SocketAddress name(socket_id);
  return bind(socket, reinterpret_cast<const sockaddr*>(&name.address), name.length) == 0 &&
         listen(socket, SOMAXCONN) == 0;
}

inline std::optional<ucred> PeerOf(int connection) {
  ucred peer{};
  socklen_t length = sizeof peer;
  if (getsockopt(connection, SOL_SOCKET, SO_PEERCRED, &peer, &length) != 0) return std::nullopt;
  return peer;
}

}  // namespace dowse::wire
