// What dowse's HTTP servers have in common.
#pragma once

#include <httplib.h>
#include <re2/re2.h>

#include <string>
#include <thread>

#include "base/status.h"

namespace dowse {

// Another site can point a name of its own at loopback. Any port will do, for ssh's forwarding.
inline bool IsLoopback(const std::string& host) {
  static const RE2 kHost(R"((?i)(127\.\d+\.\d+\.\d+|localhost|\[::1\])(:\d+)?)");
  return RE2::FullMatch(host, kHost);
}

// Takes as long whichever byte differs.
inline bool IsSameSecret(std::string_view given, std::string_view secret) {
  int difference = given.size() != secret.size() ? 1 : 0;
  for (size_t i = 0; i < std::min(given.size(), secret.size()); ++i)
    difference |= given[i] ^ secret[i];
  return difference == 0;
}

inline void Refuse(httplib::Response& response, int status, const std::string& why) {
  response.status = status;
  response.set_content(why, "text/plain; charset=utf-8");
}

// Serves requests without bodies on `thread`. Port zero takes a free one, which is returned.
inline Result<int> Listen(httplib::Server& server, const std::string& host, int port,
                          std::jthread& thread) {
  server.set_payload_max_length(0);
  server.set_keep_alive_timeout(1);
  // By default it would let another program share the port.
  server.set_socket_options([](int socket) {
    const int yes = 1;
    setsockopt(socket, SOL_SOCKET, SO_REUSEADDR, &yes, sizeof yes);
  });
  int bound = port;
  if (port == 0 ? (bound = server.bind_to_any_port(host)) < 0 : !server.bind_to_port(host, port))
    return SystemError("cannot listen on {}:{}", host, port);
  thread = std::jthread([&server] { server.listen_after_bind(); });
  // Until then, stopping it would have no effect.
  while (!server.is_running()) std::this_thread::yield();
  return bound;
}

}  // namespace dowse
