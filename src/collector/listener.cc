#include "collector/listener.h"

#include <absl/strings/str_split.h>
#include <sys/epoll.h>
#include <sys/socket.h>

#include <array>
#include <cstring>

#include "process/pidfd.h"

namespace dowse::collector {
namespace {

constexpr size_t kMostSilentConnections = 512;

void Watch(int epoll, int fd) {
  epoll_event event{.events = EPOLLIN};
  epoll_ctl(epoll, EPOLL_CTL_ADD, fd, &event);
}

void TakeDescriptors(msghdr& message, Arrival& arrival) {
  const cmsghdr* rights = CMSG_FIRSTHDR(&message);
  if (rights == nullptr || rights->cmsg_type != SCM_RIGHTS) return;
  const std::array places{&arrival.pidfd, &arrival.memory, &arrival.executable};
  for (size_t i = 0; CMSG_LEN((i + 1) * sizeof(int)) <= rights->cmsg_len; ++i) {
    int number = -1;
    std::memcpy(&number, CMSG_DATA(rights) + i * sizeof number, sizeof number);
    UniqueFd descriptor(number);
    if (i < places.size()) *places[i] = std::move(descriptor);
  }
}

}  // namespace

Result<Listener> Listener::Open(const wire::Config& config, int epoll) {
  Listener listener;
  listener.socket_ = UniqueFd(socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  listener.epoll_ = epoll;
  listener.secret_ = config.secret;
  const wire::SocketAddress name(config.socket_id);
  if (bind(listener.socket_.get(), reinterpret_cast<const sockaddr*>(&name.address), name.length) !=
          0 ||
      listen(listener.socket_.get(), SOMAXCONN) != 0) {
    return SystemError("cannot open the collector's socket");
  }
  Watch(epoll, listener.socket_.get());
  return listener;
}

std::vector<Arrival> Listener::Receive() {
  // A process sends before it connects again, so accepting first keeps its greetings in order.
  AcceptAll();
  std::vector<Arrival> arrivals;
  for (Connection& connection : std::exchange(connections_, {})) {
    if (Read(connection, arrivals)) continue;
    if (!std::exchange(connection.is_watched, true)) Watch(epoll_, connection.socket.get());
    connections_.push_back(std::move(connection));
  }
  while (connections_.size() > kMostSilentConnections) connections_.pop_front();
  return arrivals;
}

void Listener::AcceptAll() {
  for (int left = SOMAXCONN; left != 0; --left) {
    UniqueFd connection(accept4(socket_.get(), nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC));
    ucred peer{};
    socklen_t length = sizeof peer;
    if (!connection.valid() ||
        getsockopt(connection.get(), SOL_SOCKET, SO_PEERCRED, &peer, &length) != 0)
      return;
    // Root's children may become any user; nobody else's can.
    if (geteuid() == 0 || peer.uid == 0 || peer.uid == geteuid()) {
      connections_.push_back({std::move(connection), peer.pid});
    } else {
      ++refused_;
    }
  }
}

// Returns whether the connection is finished with.
bool Listener::Read(Connection& connection, std::vector<Arrival>& arrivals) {
  Arrival arrival{.pid = connection.pid};
  std::array<char, wire::kMaxCommandBytes> command;
  std::array<iovec, 2> parts{
      {{&arrival.hello, sizeof arrival.hello}, {command.data(), command.size()}}};
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(int) * wire::kMaxHelloDescriptors)> control{};
  msghdr message{.msg_iov = parts.data(),
                 .msg_iovlen = parts.size(),
                 .msg_control = control.data(),
                 .msg_controllen = control.size()};
  const ssize_t bytes = recvmsg(connection.socket.get(), &message, MSG_CMSG_CLOEXEC);
  if (bytes <= 0) return bytes == 0 || errno != EAGAIN;
  TakeDescriptors(message, arrival);

  const wire::Hello& hello = arrival.hello;
  if (std::cmp_less(bytes, sizeof hello) || hello.secret != secret_) return true;
  if (hello.version != wire::kProtocolVersion || hello.greeting > wire::Greeting::kLast ||
      hello.obstacle > wire::Obstacle::kLast) {
    ++refused_;
    return true;
  }
  std::string words(command.data(), bytes - sizeof hello);
  if (words.ends_with('\0')) words.pop_back();
  arrival.command = absl::StrSplit(words, '\0');
  if (hello.greeting == wire::Greeting::kUnseenSpawn) {
    arrival.pid = process::PidOf(arrival.pidfd.get()).value_or(hello.spawned_pid);
  }
  arrivals.push_back(std::move(arrival));
  return true;
}

}  // namespace dowse::collector
