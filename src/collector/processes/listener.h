// The socket that agents connect to. It lets in only processes that know the recording's secret.
#pragma once

#include <sys/types.h>

#include <chrono>
#include <cstdint>
#include <deque>
#include <optional>
#include <vector>

#include "base/files.h"
#include "base/status.h"
#include "collector/common/options.h"
#include "collector/processes/admission.h"
#include "wire/session.h"

namespace dowse::collector {

class Listener {
 public:
  // Whatever may bring an arrival is added to `epoll`, with no data.
  static Result<Listener> Open(const wire::Config& config, const Options& options, int epoll);

  // For processes in another network namespace. It must be listening.
  void Add(UniqueFd socket, ino_t network);

  // A socket keeps its namespace alive, so those that no process is in any more must go.
  void CloseUnused(const std::vector<pid_t>& pids);

  // All that are complete. Those from one process are in the order in which it sent them.
  std::vector<Arrival> Receive();

  uint64_t refused() const { return refused_; }

 private:
  struct Connection {
    UniqueFd socket;
    ucred peer;
    bool is_watched = false;
  };

  struct Foreign {
    UniqueFd socket;
    ino_t network;
    std::chrono::steady_clock::time_point used;
  };

  void AcceptAll(int socket);
  void DropSilentConnections();
  bool Read(Connection& connection, std::vector<Arrival>& arrivals);

  UniqueFd socket_;
  std::vector<Foreign> foreign_;
  int epoll_ = -1;
  bool admits_anyone_ = false;
  std::optional<uid_t> owner_;
  uint64_t secret_ = 0;
  uint32_t ring_bytes_ = 0;
  uint64_t refused_ = 0;
  std::deque<Connection> connections_;
};

}  // namespace dowse::collector
