// Gets an address to a browser without its command line, which every user can read.
#pragma once

#include <mutex>
#include <string>

#include "base/status.h"

namespace dowse::viewer {

// A page that only we can read, and that sends the browser on to the address.
class RedirectFile {
 public:
  RedirectFile() = default;
  RedirectFile(const RedirectFile&) = delete;
  RedirectFile& operator=(const RedirectFile&) = delete;
  ~RedirectFile() { Remove(); }

  // Returns its file: URL.
  Result<std::string> Write(const std::string& address);

  // Any thread may call it.
  void Remove();

 private:
  std::mutex mutex_;
  std::string path_;
};

}  // namespace dowse::viewer
