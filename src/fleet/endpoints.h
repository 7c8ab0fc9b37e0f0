// The daemon's HTTP routes: profiles as Go serves them, a list of targets, and metrics.
#pragma once

#include <condition_variable>
#include <memory>
#include <string>
#include <thread>

#include "analysis/selection/selection.h"
#include "fleet/pusher.h"

namespace httplib {
class Server;
struct Request;
}  // namespace httplib

namespace dowse::fleet {

struct Address {
  // HOST:PORT, or a bare port on loopback. Only loopback may be open.
  static Result<Address> Parse(const std::string& text, bool is_open);

  std::string host;
  int port = 0;
  bool is_open = false;  // No token is needed.
  std::string token;
};

class Endpoints {
 public:
  Endpoints(Tracker& tracker, Identity identity, Pusher* pusher);
  Endpoints(const Endpoints&) = delete;
  Endpoints& operator=(const Endpoints&) = delete;
  ~Endpoints();

  // Returns the URL.
  Result<std::string> Start(const Address& address);

 private:
  void AddRoutes();
  Result<int32_t> PidIn(const httplib::Request& request);
  Result<std::string> Profile(const httplib::Request& request, analysis::Metric metric);

  Tracker& tracker_;
  Identity identity_;
  Pusher* pusher_;
  std::mutex mutex_;
  std::condition_variable ending_;
  bool is_ending_ = false;
  std::unique_ptr<httplib::Server> http_;
  std::jthread thread_;
};

}  // namespace dowse::fleet
