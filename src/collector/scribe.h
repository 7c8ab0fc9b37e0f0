// Turns a ledger into files: updates, names, dumps and rotation. It belongs to the bookkeeper's
// thread.
#pragma once

#include <cstdint>
#include <functional>
#include <string>

#include "collector/capture_writer.h"
#include "collector/frame_namer.h"
#include "collector/ledger.h"
#include "collector/parts.h"
#include "collector/roster.h"

namespace dowse::collector {

class Scribe {
 public:
  Scribe(Ledger& ledger, capture::proto::Start start, UniqueFd file,
         std::function<void(const Status&)> on_failure);

  // Writes what is new. An idle recording is written less often.
  void Flush(Roster& roster);

  // Names the present moment. `when_written` may be empty, and is called on another thread.
  void Dump(Roster& roster, const std::string& name, std::function<void()> when_written);

  // Calls this, on another thread, once all that has been flushed is written with its names.
  void WhenNamed(std::function<void()> then);

  bool IsTimeToRotate() const;
  void Rotate(Roster& roster, capture::proto::End end, UniqueFd next_file);
  void End(Roster& roster, capture::proto::End end);

  CaptureWriter& writer() { return writer_; }

 private:
  bool may_rotate() const { return ledger_.options.part_ns != 0; }

  Ledger& ledger_;
  capture::proto::Start start_;
  CaptureWriter writer_;
  FrameNamer namer_;
  Parts parts_;
  uint64_t flushed_ns_ = 0;
  uint64_t written_ns_ = 0;
};

}  // namespace dowse::collector
