// Looks up the names of new frames in the background, while the program still runs.
#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <thread>
#include <vector>

#include "collector/output/capture_writer.h"
#include "collector/output/module_namer.h"
#include "collector/output/module_table.h"

namespace dowse::collector {

// Only the destructor waits.
class FrameNamer {
 public:
  // Takes names, on the namer's thread.
  using Sink = ModuleNamer::Sink;

  // Modules whose path has one of the prefixes are left unnamed.
  FrameNamer(CaptureWriter& writer, std::vector<std::string> unnamed_prefixes);
  FrameNamer(const FrameNamer&) = delete;
  FrameNamer& operator=(const FrameNamer&) = delete;

  // Waits until every frame has been looked up, and then briefly for downloads.
  ~FrameNamer();

  // Takes on the frames of an update that has gone to the writer.
  void Add(const capture::proto::Update& update, const ModuleTable& modules);

  // Calls this, on the namer's thread, once the frames so far are named from local files.
  void WhenNamed(std::function<void()> then);

  // Call it once the writer has begun a part. Later frames are numbered from one, and their names
  // go to `sink`. The earlier sink still gets the names from local files that it is owed, and is
  // then destroyed on the namer's thread.
  void StartOver(Sink sink);

  // An estimate of the memory that the symbolizers hold. Any thread may ask.
  uint64_t held_bytes() const { return held_bytes_; }

  // Has the symbolizers dropped, to be made again as they are needed. Any thread may call it.
  void Shed();

 private:
  // Done in the order of its fields.
  struct Work {
    std::vector<std::pair<std::string, bool>> downloads;  // Build ids, and whether they came.
    std::map<capture::ModuleId, ModuleFrames> modules;
    std::function<void()> then;
    Sink next_sink;
    uint32_t next_part = 0;
  };

  Work& OpenWorkLocked();
  std::optional<Work> TakeWork(bool awaits_downloads);
  void NameAll();

  CaptureWriter& writer_;
  uint32_t frame_count_ = 0;
  std::vector<std::string> unnamed_prefixes_;
  std::atomic<uint64_t> held_bytes_ = 0;
  std::atomic<bool> should_shed_ = false;

  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<Work> waiting_;
  std::optional<std::chrono::steady_clock::time_point> closed_at_;

  std::jthread thread_;
};

}  // namespace dowse::collector
