// Downloads debug files in the background.
#pragma once

#include <functional>
#include <memory>
#include <string>

namespace dowse::symbols {

// Its threads descend from the one that calls `Add`, and so have that thread's file rights.
class DownloadQueue {
 public:
  // Called on another thread for each file that was added, but not once the queue is destroyed.
  using OnDone = std::function<void(const std::string& build_id, bool is_cached)>;

  explicit DownloadQueue(OnDone on_done);
  DownloadQueue(const DownloadQueue&) = delete;
  DownloadQueue& operator=(const DownloadQueue&) = delete;

  // Cancels what is left, without waiting for it.
  ~DownloadQueue();

  void Add(std::string build_id);

  // Before the process ends, gives cancelled downloads a moment to remove their partial files.
  // False if some are still running.
  static bool AwaitCancelled();

 private:
  struct State;
  static void StartNextLocked(const std::shared_ptr<State>& state);
  static void Fetch(const std::shared_ptr<State>& state, const std::string& build_id);

  std::shared_ptr<State> state_;
};

}  // namespace dowse::symbols
