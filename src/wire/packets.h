// Reading from a SOCK_SEQPACKET socket.
#pragma once

#include <sys/socket.h>

namespace dowse::wire {

// Linux looks for a packet and then for the peer's close, so a read can return 0 though the peer
// sent in between. Nothing can follow the close, so a second 0 is the end.
template <typename Receive>
auto ReceivePacket(Receive receive) {
  const auto bytes = receive();
  return bytes != 0 ? bytes : receive();
}

inline ssize_t ReceivePacket(int socket, msghdr& message, int flags) {
  return ReceivePacket([&, given = message] {
    message = given;  // A read of nothing leaves no room for descriptors.
    return recvmsg(socket, &message, flags);
  });
}

inline ssize_t ReceivePacket(int socket, void* buffer, size_t bytes, int flags = 0) {
  return ReceivePacket([=] { return recv(socket, buffer, bytes, flags); });
}

}  // namespace dowse::wire
