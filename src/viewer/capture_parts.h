// Which file to show, of those that the daemon writes one after the other.
#pragma once

#include <filesystem>
#include <string>

#include "base/status.h"

namespace dowse::viewer {

class CaptureParts {
 public:
  // `path` is any capture, or a folder, of which the recording that was written last is meant. A
  // part that already has a successor was chosen for its own sake, and is not followed.
  static Result<CaptureParts> Of(const std::string& path);

  const std::string& first() const { return first_; }
  std::string Newest() const;

 private:
  std::string first_;
  std::filesystem::path folder_;
  std::string recording_;  // Empty unless it is followed.
};

}  // namespace dowse::viewer
