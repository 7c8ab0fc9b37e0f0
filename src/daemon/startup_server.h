// Answers prepared processes, which ask as they start whether some recording wants them.
//
// It has a thread of its own, because reading about a process can block on that process.
#pragma once

#include <sys/types.h>

#include <functional>
#include <memory>
#include <optional>
#include <thread>

#include "base/files.h"
#include "base/status.h"
#include "wire/attach_request.h"

namespace dowse::daemon {

class StartupServer {
 public:
  using Decide = std::function<std::optional<wire::AttachRequest>(pid_t)>;

  static Result<std::unique_ptr<StartupServer>> Start(Decide decide);

  StartupServer(UniqueFd listener, Decide decide);
  StartupServer(const StartupServer&) = delete;
  StartupServer& operator=(const StartupServer&) = delete;
  ~StartupServer();

 private:
  UniqueFd listener_;
  std::jthread thread_;
};

}  // namespace dowse::daemon
