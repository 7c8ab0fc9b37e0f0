// A short-lived process that does the tracing, so that stopping or killing dowse holds up no
// thread.
//
// It has a process group of its own, out of reach of Ctrl-Z and Ctrl-C, and it finishes or undoes
// its work without dowse. If it is stopped itself, its timers continue it. When it ends, the kernel
// lets go of any thread that it still traces.
#pragma once

#include <sys/types.h>

#include <chrono>
#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "base/files.h"
#include "base/status.h"

namespace dowse::ptrace {

struct Message {
  Status status;
  std::string bytes;  // Up to 32 KiB.
  UniqueFd descriptor;
};

// The helper's side. It never waits for a dowse that is stopped or has ended.
class Parent {
 public:
  Parent(pid_t pid, UniqueFd socket) : pid_(pid), socket_(std::move(socket)) {}

  // Each returns false if dowse is stopped or has ended.
  bool IsRunning();
  bool Send(const Message& message);
  bool AwaitMessage();

 private:
  bool Await(short events);

  pid_t pid_;
  UniqueFd socket_;
  std::chrono::steady_clock::time_point next_look_ = std::chrono::steady_clock::now();
  int looks_stopped_ = 0;
};

// A fork inherits the locks that other threads held. glibc's malloc sees to its own, but
// AddressSanitizer's does not. So a helper that hangs is killed, and is worth another try.
inline Status HelperHung() { return Error("dowse's helper process did not answer. Try again"); }

class Helper {
 public:
  // `work` runs in a fork of this process, so it can read all that the caller can, and change none.
  explicit Helper(const std::function<void(Parent&)>& work);
  Helper(const Helper&) = delete;
  Helper& operator=(const Helper&) = delete;

  // Waits for its end.
  ~Helper();

  // If it has ended or hangs, the status says so.
  Message Receive();
  void Send(const Message& message);

 private:
  bool Await(int socket);

  Status failure_;
  pid_t pid_ = 0;
  UniqueFd pidfd_;
  UniqueFd socket_;
};

}  // namespace dowse::ptrace
