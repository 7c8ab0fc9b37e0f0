// One process's pipeline, fed by hand in place of an agent.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "capture/chunks.h"
#include "capture/reader.h"
#include "collector/processes/record_merger.h"

namespace dowse::testing {

UniqueFd FileHolding(std::string_view bytes);
Result<capture::Model> ReadBytes(std::string_view bytes);

class FakeProcess {
 public:
  static constexpr uint32_t kRingBytes = wire::kMinRingBytes;
  static constexpr uint32_t kFirstFrame = capture::proto::Cut_MAX + 1;
  static constexpr uint32_t kFrames = 4;  // Their addresses count from zero.

  // Ring n belongs to the thread with tid n.
  explicit FakeProcess(uint32_t rings, pid_t pid = 0);

  // Times count from the start. One that is over 100 ms ahead of the clock counts as corrupt.
  void Allocate(uint32_t ring, uint64_t time, uint64_t address, uint64_t bytes, uint32_t frame);
  void Note(uint32_t ring, uint64_t time, wire::RecordKind kind, uint64_t address);

  // These take a record as it is, so add `start()` to its time.
  void WriteBytes(uint32_t ring, std::span<const uint8_t> bytes);
  template <typename Record>
  void Write(uint32_t ring, const Record& record) {
    WriteBytes(ring, {reinterpret_cast<const uint8_t*>(&record), sizeof record});
  }

  bool HasRoom(uint32_t ring, size_t bytes) { return writers_[ring].Reserve(bytes) != nullptr; }

  void RunRound(uint64_t horizon);
  void Flush();

  // Ends the process, and returns the whole capture.
  std::string Finish(uint64_t time);

  uint64_t start() const { return start_; }
  collector::Drainer& drainer() { return drainer_; }
  collector::Pipeline& pipeline() { return *pipeline_; }
  wire::SharedMemory& memory() const { return *memory_; }

 private:
  const collector::Options options_;
  const collector::Clock clock_{wire::ClockKind::kMonotonic};
  const collector::IntervalFloor floor_;
  collector::FileTables tables_{/*may_rotate=*/false};
  collector::Aggregator aggregator_{tables_.update, tables_.tree, /*seed=*/1};
  collector::Drainer drainer_;
  collector::RecordMerger merger_;
  uint64_t start_ = clock_.Ticks();
  collector::LocalNames local_names_{tables_.modules};
  patching::Planner planner_{{}};
  wire::SharedMemory* memory_;
  std::unique_ptr<collector::Pipeline> pipeline_;
  std::vector<wire::RingWriter> writers_;
  capture::ChunkEncoder encoder_;
  std::string file_ = capture::FileHeader();
};

}  // namespace dowse::testing
