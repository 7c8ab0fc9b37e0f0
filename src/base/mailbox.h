#pragma once

#include <sys/eventfd.h>

#include <functional>
#include <mutex>
#include <utility>
#include <vector>

#include "base/files.h"

namespace dowse {

// Lets any thread have work done by the one that polls `fd`.
class Mailbox {
 public:
  int fd() const { return fd_.get(); }

  void Post(std::function<void()> task) {
    const std::lock_guard lock(mutex_);
    tasks_.push_back(std::move(task));
    eventfd_write(fd(), 1);
  }

  // Also the tasks that these post.
  void RunAll() {
    for (eventfd_t count = 0; eventfd_read(fd(), &count) == 0;) {
      std::unique_lock lock(mutex_);
      const auto tasks = std::exchange(tasks_, {});
      lock.unlock();
      for (const auto& task : tasks) task();
    }
  }

 private:
  UniqueFd fd_{eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC)};
  std::mutex mutex_;
  std::vector<std::function<void()>> tasks_;
};

}  // namespace dowse
