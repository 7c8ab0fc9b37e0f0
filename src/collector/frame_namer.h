// Looks up the names of new frames in the background, while the program still runs.
#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <thread>
#include <vector>

#include "base/bounded_queue.h"
#include "collector/binaries.h"
#include "collector/capture_writer.h"

namespace dowse::collector {

class FrameNamer {
 public:
  // Modules whose path has one of the prefixes are left unnamed.
  FrameNamer(CaptureWriter& writer, std::vector<std::string> unnamed_prefixes);
  FrameNamer(const FrameNamer&) = delete;
  FrameNamer& operator=(const FrameNamer&) = delete;

  // Waits until every frame has been looked up.
  ~FrameNamer();

  // Takes on the frames of an update that has gone to the writer. It never waits.
  void Add(const capture::proto::Update& update, const Binaries& binaries);

  // Calls this, on the namer's thread, once the frames so far are named. It never waits either.
  void WhenNamed(std::function<void()> then);

 private:
  struct ModuleFrames {
    std::shared_ptr<const elf::Binary> binary;
    std::vector<std::pair<capture::FrameId, uint64_t>> addresses;
  };
  struct Work {
    std::map<capture::ModuleId, ModuleFrames> modules;
    std::function<void()> then;
  };

  Work& OpenWork();
  void PassOn();
  void NameAll();

  CaptureWriter& writer_;
  uint32_t frame_count_ = 0;
  std::vector<std::string> unnamed_prefixes_;
  std::deque<Work> waiting_;
  BoundedQueue<Work> queue_{4};
  std::jthread thread_;
};

}  // namespace dowse::collector
