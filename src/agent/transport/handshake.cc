#include "agent/transport/handshake.h"

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstring>

namespace dowse::agent {

CollectorSocket::CollectorSocket(const wire::Config& config)
    : socket_(SystemCall(SYS_socket, AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0)),
      secret_(config.secret) {
  const wire::SocketAddress name(config.socket_id);
  const long result = SystemCall(SYS_connect, socket_.get(), &name.address, name.length);
  was_refused_ = result == -ECONNREFUSED;
  if (result != 0) return;
  ucred peer{};
  socklen_t length = sizeof peer;
  if (SystemCall(SYS_getsockopt, socket_.get(), SOL_SOCKET, SO_PEERCRED, &peer, &length) != 0)
    return;
  // Anybody may take the name once the collector has gone. A user namespace changes how ids look.
  connected_ = peer.uid == config.collector_uid || peer.uid == SystemCall(SYS_geteuid);
  collector_pid_ = peer.pid;
}

bool CollectorSocket::Send(wire::Hello hello, char* const* command,
                           std::initializer_list<int> descriptors) const {
  hello.secret = secret_;
  std::array<iovec, 48> parts{{{&hello, sizeof hello}}};
  size_t part_count = 1;
  size_t room = wire::kMaxCommandBytes;
  for (; command != nullptr && *command != nullptr && room != 0; ++command) {
    const size_t length = std::min(std::strlen(*command) + 1, room);
    iovec& last = parts[part_count - 1];
    if (static_cast<char*>(last.iov_base) + last.iov_len == *command) {
      last.iov_len += length;
    } else if (part_count < parts.size()) {
      parts[part_count++] = {*command, length};
    } else {
      break;
    }
    room -= length;
  }

  const size_t count =
      std::ranges::find_if(descriptors, [](int fd) { return fd < 0; }) - descriptors.begin();
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(int) * wire::kMaxHelloDescriptors)> control{};
  msghdr message{};
  message.msg_iov = parts.data();
  message.msg_iovlen = part_count;
  message.msg_control = control.data();
  message.msg_controllen = CMSG_SPACE(sizeof(int) * count);
  auto* rights = reinterpret_cast<cmsghdr*>(control.data());
  rights->cmsg_len = CMSG_LEN(sizeof(int) * count);
  rights->cmsg_level = SOL_SOCKET;
  rights->cmsg_type = SCM_RIGHTS;
  std::copy_n(descriptors.begin(), count, reinterpret_cast<int*>(CMSG_DATA(rights)));
  return connected_ && SystemCall(SYS_sendmsg, socket_.get(), &message, MSG_NOSIGNAL) > 0;
}

uint32_t RingsAllowed(uint32_t ring_bytes) {
  rlimit limit{};
  SystemCall(SYS_prlimit64, 0, RLIMIT_FSIZE, nullptr, &limit);
  return wire::RingsIn(limit.rlim_max, ring_bytes);
}

long CreateSharedMemory(uint32_t rings, uint32_t ring_bytes) {
  if (rings == 0) return -EFBIG;
  const uint64_t bytes = wire::RingOffset(rings, ring_bytes);
  rlimit limit{};
  SystemCall(SYS_prlimit64, 0, RLIMIT_FSIZE, nullptr, &limit);
  const long fd = SystemCall(SYS_memfd_create, "dowse", MFD_CLOEXEC | MFD_ALLOW_SEALING);
  if (fd < 0) return fd;

  const rlimit raised{limit.rlim_max, limit.rlim_max};
  if (limit.rlim_cur < bytes) SystemCall(SYS_prlimit64, 0, RLIMIT_FSIZE, &raised, nullptr);
  long result = SystemCall(SYS_ftruncate, fd, bytes);
  if (limit.rlim_cur < bytes) SystemCall(SYS_prlimit64, 0, RLIMIT_FSIZE, &limit, nullptr);
  if (result == 0) result = SystemCall(SYS_fcntl, fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_SEAL);
  if (result == 0) return fd;
  SystemCall(SYS_close, fd);
  return result;
}

}  // namespace dowse::agent
