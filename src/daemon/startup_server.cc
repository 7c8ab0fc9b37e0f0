#include "daemon/startup_server.h"

#include <chrono>
#include <cstdlib>

#include "wire/listening.h"

namespace dowse::daemon {

Result<std::unique_ptr<StartupServer>> StartupServer::Start(Decide decide) {
  const char* word = secure_getenv("DOWSE_DAEMON");
  UniqueFd listener(socket(AF_UNIX, wire::kSocketType & ~SOCK_NONBLOCK, 0));
  if (!wire::Listen(listener.get(), word != nullptr ? wire::HashOf(word) : wire::kDaemonSocketId)) {
    return Error(
        "another daemon answers prepared processes, so this one finds them only after their start. "
        "Set DOWSE_DAEMON to one word for it and for them");
  }
  return std::make_unique<StartupServer>(std::move(listener), std::move(decide));
}

StartupServer::StartupServer(UniqueFd listener, Decide decide) : listener_(std::move(listener)) {
  thread_ = std::jthread([this, decide = std::move(decide)](const std::stop_token& stop) {
    while (!stop.stop_requested()) {
      const UniqueFd connection(
          accept4(listener_.get(), nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC));
      if (!connection.valid() && errno == EMFILE)
        std::this_thread::sleep_for(std::chrono::milliseconds(10));
      const auto peer = wire::PeerOf(connection.get());
      if (const auto request = peer ? decide(peer->pid) : std::nullopt)
        send(connection.get(), &*request, sizeof *request, MSG_NOSIGNAL);
    }
  });
}

StartupServer::~StartupServer() {
  thread_.request_stop();
  shutdown(listener_.get(), SHUT_RDWR);
}

}  // namespace dowse::daemon
