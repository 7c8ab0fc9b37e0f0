// Turns a ledger into files: updates, names, dumps and rotation. It belongs to the main loop's
// thread, and never touches the disk itself.
#pragma once

#include <cstdint>
#include <functional>
#include <string>

#include "collector/output/capture_writer.h"
#include "collector/output/frame_namer.h"
#include "collector/output/file_tables.h"
#include "collector/output/parts.h"
#include "collector/processes/process_table.h"

namespace dowse::collector {

class CaptureOutput {
 public:
  // Both this and what it returns are called on the writer's thread: the first while the dump's
  // file is the newest, and the second once the dump is on the disk with its names.
  using OnDump = std::function<std::function<void()>(const std::string& name)>;

  CaptureOutput(Ledger& ledger, capture::proto::Start start, UniqueFd file,
         CaptureWriter::Notices notices);

  // Writes what is new. An idle recording is written less often.
  void Flush(ProcessTable& processes);

  // Names the present moment. `on_taken` may be empty.
  void Dump(ProcessTable& processes, const std::string& name, OnDump on_taken);

  // Calls this, on another thread, once all that has been flushed is written with its names.
  void WhenNamed(std::function<void()> then);

  bool may_rotate() const { return ledger_.options.part_ns != 0; }
  bool IsTimeToRotate();

  // The present file takes nothing more, and the writer is free to try another.
  bool NeedsNewFile();

  // What `between` changes in the aggregator shows only in the new file. It may be empty.
  void Rotate(ProcessTable& processes, capture::proto::End end, const std::function<void()>& between = {});
  void End(ProcessTable& processes, capture::proto::End end);

  // What the ledger's tables took as the present file began.
  uint64_t carried_bytes() const { return carried_.bytes; }

  CaptureWriter& writer() { return writer_; }
  FrameNamer& namer() { return namer_; }

 private:
  // How full the ledger's tables are.
  struct Fill {
    uint64_t bytes = 0;
    uint64_t cells = 0;
    uint64_t threads = 0;
    uint64_t label_sets = 0;
    uint64_t topics = 0;
  };

  Fill MeasureFill() const;
  bool HasMuchToForget() const;
  void NameNewestPart();
  void PassOnNames(bool is_written);

  Ledger& ledger_;
  capture::proto::Start start_;
  CaptureWriter writer_;
  FrameNamer namer_;
  Parts parts_;
  Fill carried_;  // As the present file began.
  uint64_t flushed_ns_ = 0;
  uint64_t written_ns_ = 0;
  uint64_t next_retry_ns_ = 0;
};

}  // namespace dowse::collector
