#include "daemon/clients.h"

#include <fcntl.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>

#include "wire/listening.h"

namespace dowse::daemon {
namespace {

constexpr std::chrono::seconds kPatience{10};
constexpr long kMostPerUser = 16;
constexpr int kMostAcceptsAtOnce = 64;

auto Now() { return std::chrono::steady_clock::now(); }

}  // namespace

Clients::Clients(UniqueFd listener) : listener_(std::move(listener)) {
  fcntl(listener_.get(), F_SETFL, O_NONBLOCK);
}

void Clients::AddWaits(std::vector<pollfd>& waits) const {
  waits.push_back({listener_.get(), POLLIN, 0});
  for (const auto& [id, client] : clients_) {
    if (client.stage == Stage::kAsking) waits.push_back({client.socket.get(), POLLIN, 0});
    if (client.stage == Stage::kListening) waits.push_back({client.socket.get(), POLLOUT, 0});
  }
}

std::vector<Question> Clients::Serve() {
  AcceptSome();
  std::vector<Question> questions;
  for (auto& [id, client] : clients_) {
    if (client.stage == Stage::kAsking) Read(id, client, questions);
    if (client.stage == Stage::kListening) Write(client);
  }
  std::erase_if(clients_, [](const auto& entry) {
    const Client& client = entry.second;
    return client.stage == Stage::kDone ||
           (client.stage != Stage::kWaiting && Now() > client.deadline);
  });
  return questions;
}

void Clients::AcceptSome() {
  for (int left = kMostAcceptsAtOnce; left != 0; --left) {
    UniqueFd socket(accept4(listener_.get(), nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC));
    const auto peer = wire::PeerOf(socket.get());
    if (!peer) return;
    const auto is_same_user = [&](const auto& entry) { return entry.second.user == peer->uid; };
    Client client{std::move(socket), peer->uid, Now() + kPatience};
    if (std::ranges::count_if(clients_, is_same_user) >= kMostPerUser) {
      // The oldest that has been silent or deaf makes room.
      const auto idler = std::ranges::find_if(clients_, [&](const auto& entry) {
        return is_same_user(entry) && entry.second.stage != Stage::kWaiting;
      });
      if (idler == clients_.end()) {
        client.bytes = LineOf(
            {{"error", fmt::format("{} requests of yours are waiting already; try again later",
                                   kMostPerUser)}});
        Write(client);
        continue;
      }
      clients_.erase(idler);
    }
    clients_.emplace(ClientId{++last_id_}, std::move(client));
  }
}

void Clients::Read(ClientId id, Client& client, std::vector<Question>& questions) {
  std::array<char, 64 << 10> piece;
  const ssize_t got = recv(client.socket.get(), piece.data(), piece.size(), 0);
  if (got == 0 || (got < 0 && errno != EAGAIN)) client.stage = Stage::kDone;
  if (got <= 0) return;
  client.bytes.append(piece.data(), got);
  const size_t end = client.bytes.find('\n', client.bytes.size() - got);
  if (end == std::string::npos && client.bytes.size() <= kMostRequestBytes) return;
  client.stage = Stage::kWaiting;
  questions.push_back({id, client.user,
                       end != std::string::npos
                           ? DecodeRequest(client.bytes.substr(0, end))
                           : Error("the request is larger than {} MiB", kMostRequestBytes >> 20U)});
  std::string().swap(client.bytes);
}

void Clients::Answer(ClientId id, const Json& reply) {
  const auto found = clients_.find(id);
  if (found == clients_.end()) return;
  Client& client = found->second;
  client.bytes = LineOf(reply);
  client.stage = Stage::kListening;
  client.deadline = Now() + kPatience;
  Write(client);
  if (client.stage == Stage::kDone) clients_.erase(found);
}

void Clients::Write(Client& client) {
  const ssize_t sent =
      send(client.socket.get(), client.bytes.data(), client.bytes.size(), MSG_NOSIGNAL);
  client.bytes.erase(0, std::max<ssize_t>(sent, 0));
  if (client.bytes.empty() || (sent < 0 && errno != EAGAIN)) client.stage = Stage::kDone;
}

}  // namespace dowse::daemon
