#pragma once

#include <sys/signalfd.h>

#include <csignal>
#include <initializer_list>

#include "base/files.h"

namespace dowse {

// Blocks signals and makes them readable. Make it before any thread.
class SignalQueue {
 public:
  SignalQueue(std::initializer_list<int> signals) {
    sigset_t set;
    sigemptyset(&set);
    for (const int signal : signals) sigaddset(&set, signal);
    pthread_sigmask(SIG_BLOCK, &set, nullptr);
    fd_ = UniqueFd(signalfd(-1, &set, SFD_NONBLOCK | SFD_CLOEXEC));
  }

  int fd() const { return fd_.get(); }

  // Zero if none has come.
  int Take() const {
    signalfd_siginfo information{};
    return read(fd(), &information, sizeof information) > 0
               ? static_cast<int>(information.ssi_signo)
               : 0;
  }

 private:
  UniqueFd fd_;
};

}  // namespace dowse
