// Another process's memory, for as long as it runs the same program.
#pragma once

#include <fcntl.h>
#include <sys/types.h>

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string>

#include "base/files.h"

namespace dowse::process {

class Memory {
 public:
  // This takes the same rights as ptrace, and sets errno without them.
  explicit Memory(pid_t pid, int mode = O_RDONLY)
      : file_(open(fmt::format("/proc/{}/mem", pid).c_str(), mode | O_CLOEXEC)) {}

  bool is_open() const { return file_.valid(); }

  // As many of the bytes as are mapped.
  std::string ReadUpTo(uint64_t address, size_t most) const {
    std::string bytes(most, '\0');
    bytes.resize(
        std::max<ssize_t>(pread(file_.get(), bytes.data(), most, static_cast<off_t>(address)), 0));
    return bytes;
  }

  template <typename T>
  std::optional<T> Read(uint64_t address) const {
    T value;
    if (pread(file_.get(), &value, sizeof value, static_cast<off_t>(address)) != sizeof value)
      return std::nullopt;
    return value;
  }

  // Even into code. It takes O_RDWR.
  bool Write(uint64_t address, std::string_view bytes) const {
    return pwrite(file_.get(), bytes.data(), bytes.size(), static_cast<off_t>(address)) ==
           std::ssize(bytes);
  }

 private:
  UniqueFd file_;
};

}  // namespace dowse::process
