// The socket that agents greet. It lets in only processes that know the recording's secret.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <deque>
#include <string>
#include <vector>

#include "base/files.h"
#include "base/status.h"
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

class Listener {
 public:
  // Whatever may bring an arrival is added to `epoll`, with no data.
  static Result<Listener> Open(const wire::Config& config, int epoll);

  // All that are complete. Those from one process are in the order in which it sent them.
  std::vector<Arrival> Receive();

  uint64_t refused() const { return refused_; }

 private:
  struct Connection {
    UniqueFd socket;
    pid_t pid;
    bool is_watched = false;
  };

  void AcceptAll();
  bool Read(Connection& connection, std::vector<Arrival>& arrivals);

  UniqueFd socket_;
  int epoll_ = -1;
  uint64_t secret_ = 0;
  uint64_t refused_ = 0;
  std::deque<Connection> connections_;
};

}  // namespace dowse::collector
