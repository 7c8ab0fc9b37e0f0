// Serves the data source android.heapprofd to Perfetto's traced, on a thread of its own.
#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <string>
#include <thread>

#include "base/mailbox.h"
#include "recording/attached_recording.h"

namespace dowse::daemon::perfetto {

class Producer {
 public:
  static constexpr size_t kMostSessions = 16;

  // These are called on the producer's thread.
  struct Host {
    // The recording is about to start, with the notices that this returns.
    std::function<recording::AttachedRecording::Notices(
        std::shared_ptr<recording::AttachedRecording>, recording::AttachedRecording::Notices)>
        adopt;
    std::function<void(const std::string&)> note;
    std::function<void(const std::string&)> warn;
  };

  explicit Producer(Host host);
  Producer(const Producer&) = delete;
  Producer& operator=(const Producer&) = delete;

  // Running traces get their last dumps first.
  ~Producer();

 private:
  Host host_;
  Mailbox mailbox_;
  std::jthread thread_;
};

}  // namespace dowse::daemon::perfetto
