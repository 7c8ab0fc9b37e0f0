#include "collector/processes/listener.h"

#include <absl/strings/str_split.h>
#include <sys/epoll.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <map>

#include "collector/rings/shared_view.h"
#include "process/facts.h"
#include "wire/listening.h"
#include "wire/packets.h"

namespace dowse::collector {
namespace {

constexpr size_t kMostSilentConnections = 512;
constexpr std::chrono::seconds kUnusedSocketLife{30};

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

Result<Listener> Listener::Open(const wire::Config& config, const Options& options, int epoll) {
  Listener listener;
  listener.socket_ = UniqueFd(socket(AF_UNIX, wire::kSocketType, 0));
  listener.epoll_ = epoll;
  listener.admits_anyone_ = options.is_attaching || geteuid() == 0;
  listener.owner_ = options.owner;
  listener.secret_ = config.secret;
  listener.ring_bytes_ = config.ring_bytes;
  if (!wire::Listen(listener.socket_.get(), config.socket_id))
    return SystemError("cannot open the collector's socket");
  Watch(epoll, listener.socket_.get());
  return listener;
}

void Listener::Add(UniqueFd socket, ino_t network) {
  Watch(epoll_, socket.get());
  foreign_.push_back({std::move(socket), network, std::chrono::steady_clock::now()});
}

void Listener::CloseUnused(const std::vector<pid_t>& pids) {
  const auto now = std::chrono::steady_clock::now();
  if (std::ranges::none_of(foreign_, [now](const Foreign& foreign) {
        return now > foreign.used + kUnusedSocketLife;
      }))
    return;
  for (const pid_t pid : pids) {
    const auto found =
        std::ranges::find(foreign_, process::NamespaceOf(pid, "net"), &Foreign::network);
    if (found != foreign_.end()) found->used = now;
  }
  std::erase_if(foreign_,
                [now](const Foreign& foreign) { return now > foreign.used + kUnusedSocketLife; });
}

std::vector<Arrival> Listener::Receive() {
  // A process sends before it connects again, so accepting first keeps its hellos in order.
  AcceptAll(socket_.get());
  for (const Foreign& foreign : foreign_) AcceptAll(foreign.socket.get());
  std::vector<Arrival> arrivals;
  for (Connection& connection : std::exchange(connections_, {})) {
    if (Read(connection, arrivals)) continue;
    if (!std::exchange(connection.is_watched, true)) Watch(epoll_, connection.socket.get());
    connections_.push_back(std::move(connection));
  }
  DropSilentConnections();
  return arrivals;
}

// Anybody may connect, so the user who has most loses their oldest.
void Listener::DropSilentConnections() {
  if (connections_.size() <= kMostSilentConnections) return;
  std::map<uid_t, size_t> counts;
  for (const Connection& connection : connections_) ++counts[connection.peer.uid];
  std::map<uid_t, size_t> excess;
  for (size_t left = connections_.size(); left > kMostSilentConnections; --left) {
    const auto most = std::ranges::max_element(counts, {}, &decltype(counts)::value_type::second);
    --most->second;
    ++excess[most->first];
  }
  std::erase_if(connections_, [&](const Connection& connection) {
    size_t& left = excess[connection.peer.uid];
    return left != 0 && left-- != 0;
  });
}

void Listener::AcceptAll(int socket) {
  for (int left = SOMAXCONN; left != 0; --left) {
    UniqueFd connection(accept4(socket, nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC));
    const auto peer = wire::PeerOf(connection.get());
    if (!peer) return;
    // Root's children may become any user; nobody else's can.
    if (admits_anyone_ || peer->uid == 0 || peer->uid == geteuid()) {
      connections_.push_back({std::move(connection), *peer});
    } else {
      ++refused_;
    }
  }
}

// Returns whether the connection is finished with.
bool Listener::Read(Connection& connection, std::vector<Arrival>& arrivals) {
  Arrival arrival;
  std::array<char, wire::kMaxCommandBytes> command;
  std::array<iovec, 2> parts{
      {{&arrival.hello, sizeof arrival.hello}, {command.data(), command.size()}}};
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(int) * wire::kMaxHelloDescriptors)> control{};
  msghdr message{.msg_iov = parts.data(),
                 .msg_iovlen = parts.size(),
                 .msg_control = control.data(),
                 .msg_controllen = control.size()};
  const ssize_t bytes = wire::ReceivePacket(connection.socket.get(), message, MSG_CMSG_CLOEXEC);
  if (bytes <= 0) return bytes == 0 || errno != EAGAIN;
  TakeDescriptors(message, arrival);

  const wire::Hello& hello = arrival.hello;
  if (std::cmp_less(bytes, sizeof hello) || hello.secret != secret_) return true;
  if (hello.version != wire::kProtocolVersion || hello.kind > wire::HelloKind::kLast ||
      hello.obstacle > wire::Obstacle::kLast) {
    ++refused_;
    return true;
  }
  std::string words(command.data(), bytes - sizeof hello);
  if (words.ends_with('\0')) words.pop_back();
  arrival.command = absl::StrSplit(words, '\0');
  if (Admit(arrival, connection.peer, owner_)) {
    arrivals.push_back(std::move(arrival));
    return true;
  }
  ++refused_;
  if (const auto view = SharedView::Map(arrival.memory.get(), ring_bytes_))
    view->memory().header.closed = 1;
  return true;
}

}  // namespace dowse::collector
