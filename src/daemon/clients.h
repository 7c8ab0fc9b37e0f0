// The connections to the control socket. Nothing here ever waits for one of them.
#pragma once

#include <poll.h>
#include <sys/types.h>

#include <chrono>
#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "base/files.h"
#include "daemon/protocol.h"

namespace dowse::daemon {

enum class ClientId : uint64_t { kNobody };

struct Question {
  ClientId client;
  uid_t user;
  Result<Request> request;
};

class Clients {
 public:
  explicit Clients(UniqueFd listener);

  void AddWaits(std::vector<pollfd>& waits) const;

  // Accepts, reads and writes what it can. Each question must get one answer.
  std::vector<Question> Serve();
  void Answer(ClientId client, const Json& reply);

  bool empty() const { return clients_.empty(); }

 private:
  enum class Stage : uint8_t { kAsking, kWaiting, kListening, kDone };

  struct Client {
    UniqueFd socket;
    uid_t user;
    std::chrono::steady_clock::time_point deadline;
    Stage stage = Stage::kAsking;
    std::string bytes;
  };

  void AcceptSome();
  void Read(ClientId id, Client& client, std::vector<Question>& questions);
  static void Write(Client& client);

  UniqueFd listener_;
  std::map<ClientId, Client> clients_;
  uint64_t last_id_ = 0;
};

}  // namespace dowse::daemon
