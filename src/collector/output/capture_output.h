// Turns the tables' updates into files, has their frames named, and says when the next file is due.
// It belongs to the collector's thread, and never touches the disk itself.
#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "collector/common/options.h"
#include "collector/output/capture_writer.h"
#include "collector/output/file_rebaser.h"
#include "collector/output/file_tables.h"
#include "collector/output/frame_namer.h"

namespace dowse::collector {

// How full one of the tables is, and the level at which it is better emptied.
struct TableLevel {
  uint64_t now;
  uint64_t mark;
};
using TableLevels = std::vector<TableLevel>;

class CaptureOutput {
 public:
  // Both this and what it returns are called on the writer's thread: the first while the dump's
  // file is the newest, and the second once the dump is on the disk with its names.
  using OnDump = std::function<std::function<void()>(const std::string& name)>;

  CaptureOutput(const Options& options, FileTables& tables, capture::proto::Start start,
                UniqueFd file, CaptureWriter::Notices notices);

  // Writes the update, which reaches up to `now_ns`. An idle recording is written less often.
  void WriteUpdate(uint64_t now_ns);

  // For a dump in the update that was written last.
  void ReportDump(const std::string& name, OnDump on_taken);

  // Calls this, on another thread, once all updates so far are written with their names.
  void WhenNamed(std::function<void()> then);

  bool may_rotate() const { return part_ns_ != 0; }
  bool IsTimeToRotate(const TableLevels& levels);

  // The present file takes nothing more, and the writer is free to try another.
  bool NeedsNewFile();

  // Call this after the file's last update.
  void EndFile(capture::proto::End end);

  // The tables' update must hold all that the new file takes over.
  void BeginFile(uint64_t now_ns, TableLevels levels);

  CaptureWriter& writer() { return writer_; }
  FrameNamer& namer() { return namer_; }

 private:
  bool HasMuchToForget(const TableLevels& levels) const;
  void NameNewestPart();
  void PassOnNames(bool is_written);

  const uint64_t part_ns_;
  const uint64_t part_bytes_;
  FileTables& tables_;
  capture::proto::Start start_;
  CaptureWriter writer_;
  FrameNamer namer_;
  FileRebaser rebaser_;
  TableLevels carried_;  // As the present file began. Empty in the first.
  std::chrono::steady_clock::time_point ended_;
  uint64_t flushed_ns_ = 0;
  uint64_t written_ns_ = 0;
  uint64_t next_retry_ns_ = 0;
};

}  // namespace dowse::collector
