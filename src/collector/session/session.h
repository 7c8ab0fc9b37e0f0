// Everything in one recording, and the steps that involve several of its parts.
//
// Control flows one way: the collector's loop calls this, and this calls the parts. No part calls
// back. After `Begin`, it belongs to the collector's thread.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "collector/memory/footprint_monitor.h"
#include "collector/output/capture_output.h"
#include "collector/processes/listener.h"
#include "collector/processes/process_table.h"
#include "collector/processes/record_merger.h"
#include "collector/sysprof/server.h"

namespace dowse::collector {

class Session {
 public:
  // Listens, but starts no thread.
  static Result<std::unique_ptr<Session>> Create(const Options& options);

  Session(Options options, UniqueFd epoll);
  Session(const Session&) = delete;
  Session& operator=(const Session&) = delete;

  // Before `Begin`.
  capture::proto::Start& start() { return start_; }
  Result<UniqueFd> ServeSysprof();

  void Begin(UniqueFd file, CaptureWriter::Notices notices);

  // Admits new processes, notes exits, and counts all records up to now. Returns false if there is
  // more to do at once.
  bool CatchUp();
  void RetireEnded();

  // Follows RSS. Processes that are exiting, or all if it `is_last`, get their last look. Returns
  // false if that has left records to count.
  bool WatchMemory(bool is_last);
  void SampleWall();
  void LookForHangs();

  // Writes what is new.
  void Flush();

  // Names the present moment. `on_taken` may be empty.
  void Dump(const std::string& name, CaptureOutput::OnDump on_taken);

  // A rotation is the last two. What changes between them shows only in the new file.
  bool IsTimeToRotate() { return output_->IsTimeToRotate(MeasureTables()); }
  void EndFile();
  void BeginFile();

  // No agent is to sample more finely than this.
  void RaiseIntervalFloor(IntervalFloor floor);
  void ThinLiveBlocks();  // Down to the floor.
  void GiveBackMemory() { merger_.GiveBackMemory(); }

  // Ends the last file. Processes that still run are given `ending`. `guardrail` says which limit
  // has ended the recording, if one has.
  void End(capture::proto::Ending ending, const std::string& guardrail);

  // Lets go of all processes. Then only `CloseOutput` is left, which waits for names and file.
  std::vector<Survivor> Disconnect();
  void CloseOutput() { output_.reset(); }

  // Sysprof's rings have no doorbell.
  bool must_poll() const { return sysprof_ != nullptr && sysprof_->has_rings(); }

  // Roughly what the present file's tables take: now, and as it began.
  uint64_t table_bytes() const { return tables_.held_bytes() + aggregator_.cell_bytes(); }
  uint64_t carried_bytes() const { return carried_bytes_; }

  const Options& options() const { return options_; }
  const wire::Config& config() const { return config_; }
  const Clock& clock() const { return clock_; }
  void RefineClock() { clock_.Refine(); }
  uint64_t now_ns() const { return aggregator_.now_ns(); }  // All records up to it are counted.
  double live_bytes() const { return aggregator_.live_bytes(); }
  uint64_t requests_answered() const { return merger_.requests_answered(); }
  const IntervalFloor& floor() const { return floor_; }
  int epoll() const { return epoll_.get(); }
  Listener& listener() { return *listener_; }
  ProcessTable& processes() { return *processes_; }
  Drainer& drainer() { return drainer_; }
  CaptureOutput& output() { return *output_; }

 private:
  void AdmitArrivals();
  bool CountRecords(uint64_t horizon);
  void FlushIfMuch();
  bool SearchBeforeDestructors();
  bool TakeLastLook(capture::ProcessId process);
  bool ScanForLeaks(capture::ProcessId process);
  void WriteEnd(const std::string& guardrail);
  TableLevels MeasureTables() const;

  const Options options_;
  Clock clock_{Clock::BestKind()};
  const wire::Config config_;
  capture::proto::Start start_;
  UniqueFd epoll_;
  IntervalFloor floor_;
  FileTables tables_;
  Aggregator aggregator_;
  Drainer drainer_;
  LocalNames local_names_{tables_.modules};
  patching::Planner planner_{options_.pools};
  RecordMerger merger_;
  FootprintMonitor footprints_;
  std::optional<Listener> listener_;
  std::optional<ProcessTable> processes_;
  std::unique_ptr<SysprofServer> sysprof_;  // Only on request.
  std::optional<CaptureOutput> output_;
  uint64_t carried_bytes_ = 0;
  uint64_t wall_looks_ = 0;
};

}  // namespace dowse::collector
