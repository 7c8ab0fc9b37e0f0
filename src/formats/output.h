#pragma once

#include <cstddef>
#include <string>

#include "base/files.h"

namespace dowse::formats {

// Gathers small writes. After a failure it drops the rest.
class Output {
 public:
  explicit Output(int fd) : fd_(fd) {}

  // To be appended to.
  std::string& bytes() {
    if (bytes_.size() >= kBufferBytes) Flush();
    return bytes_;
  }

  // False, with errno set, if any write has failed.
  bool Flush() {
    if (error_ == 0 && !WriteAll(fd_, bytes_)) error_ = errno;
    bytes_.clear();
    errno = error_;
    return error_ == 0;
  }

 private:
  static constexpr size_t kBufferBytes = 256 << 10;

  int fd_;
  int error_ = 0;
  std::string bytes_;
};

}  // namespace dowse::formats
