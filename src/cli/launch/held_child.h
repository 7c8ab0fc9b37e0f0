// A child that waits to start its command, so that its pid is known while nothing has run yet.
#pragma once

#include <sys/types.h>

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "base/files.h"
#include "base/status.h"

namespace dowse::cli {

class HeldChild {
 public:
  struct Failure {
    Status message;
    int exit_status;
  };

  // `prepare` runs in the child, just before the exec. If never released, the child just exits.
  static Result<HeldChild> Fork(const std::vector<std::string>& command,
                                const std::function<void()>& prepare);

  // Returns once the command has started, or could not.
  std::optional<Failure> Release();

  pid_t pid() const { return pid_; }

 private:
  pid_t pid_ = 0;
  std::string program_;
  UniqueFd socket_;
};

}  // namespace dowse::cli
