#pragma once

#include <unistd.h>

#include <cstddef>
#include <string>
#include <string_view>
#include <utility>

#include "base/status.h"

namespace dowse {

class UniqueFd {
 public:
  UniqueFd() = default;
  explicit UniqueFd(int fd) : fd_(fd) {}
  UniqueFd(UniqueFd&& other) noexcept : fd_(std::exchange(other.fd_, -1)) {}
  UniqueFd& operator=(UniqueFd&& other) noexcept {
    std::swap(fd_, other.fd_);
    return *this;
  }
  ~UniqueFd() {
    if (valid()) close(fd_);
  }

  bool valid() const { return fd_ >= 0; }
  int get() const { return fd_; }
  int release() { return std::exchange(fd_, -1); }

 private:
  int fd_ = -1;
};

// Invalid unless the path names a regular file. A named pipe in its place does not block this.
UniqueFd OpenRegularFile(const std::string& path);

// The same file, with a position of its own.
UniqueFd Reopen(int fd, int mode);

// False, with errno set, if not all was written.
bool WriteAll(int fd, std::string_view bytes);

// Appends up to `limit` bytes, growing `bytes` only as they arrive. False, with errno set, on
// error.
bool ReadUpTo(int fd, size_t limit, std::string& bytes);

// One of dowse's libraries. They lie in ../lib, seen from our own executable.
std::string LibraryPath(std::string_view name);

// Empty if the file cannot be read.
std::string ReadFile(const std::string& path);

// A file that the user named, which may be a pipe. One byte more than `limit` means it is too long.
Result<std::string> ReadSmallFile(const std::string& path, size_t limit);

// One line, without the space around it. It never shows in an error.
Result<std::string> ReadSecret(const std::string& path);

std::string EnvironmentVariable(const char* name, const char* otherwise = "");

}  // namespace dowse
