// How a capture's counts changed over time: each tick's changes, and each time sample.
//
// These grow with the length of a recording, so only a few are kept in memory. Those of a larger
// capture are read from its file again whenever they are wanted.
#pragma once

#include <absl/functional/function_ref.h>

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "base/files.h"
#include "capture/capture.pb.h"
#include "capture/ids.h"

namespace dowse::capture {

struct Tick {
  uint64_t time_ns = 0;
  double live_bytes = 0;
  double most_live_bytes = 0;
};

struct BucketChange {
  uint32_t bucket;
  int64_t blocks;
};

struct Change {
  CellId cell{};
  Counters counters;
  std::span<const BucketChange> buckets;
};

struct TimeSample {
  CellId cell;
  proto::Samples::Kind kind;
  int64_t end_ns;
  double nanoseconds;

  // As in capture.proto, for the two kinds of lock.
  LockId lock{};
  float weight = 0;
  double wait_length = 0;

  bool is_of_lock() const {
    return kind == proto::Samples::LOCK_WAIT || kind == proto::Samples::LOCK_BLAME;
  }
};

using TickVisitor = absl::FunctionRef<void(const Tick&, std::span<const Change>)>;
using SampleVisitor = absl::FunctionRef<void(const TimeSample&)>;

// One tick's rows, unpacked.
class TickChanges {
 public:
  // False if the tick makes no sense for a capture with that many cells.
  bool Read(const proto::Tick& tick, size_t cell_count);

  std::span<const Change> rows() const { return rows_; }
  size_t held_bytes() const {
    return std::span(rows_).size_bytes() + std::span(buckets_).size_bytes();
  }

  TickChanges() = default;
  TickChanges(TickChanges&&) = default;  // A copy's rows would point to the original's buckets.
  TickChanges& operator=(TickChanges&&) = default;

 private:
  std::vector<Change> rows_;
  std::vector<BucketChange> buckets_;
};

// False if they make no sense, perhaps after some have been visited.
bool ReadSamples(const proto::Samples& samples, size_t cell_count, SampleVisitor visit);

class History {
 public:
  // Keeps nothing.
  History() = default;

  // Without a file that can be read again, it keeps everything.
  static History Of(UniqueFd file, std::string name);

  bool is_known() const { return is_known_; }
  uint64_t sample_count() const { return sample_count_; }

  // The reader adds all that it meets, in order. `changes` may be moved from.
  void Add(TickChanges& changes);
  void Add(const TimeSample& sample);
  void Clear();

  // These throw if the file has changed since it was first read.
  void ForEachTick(std::span<const Tick> ticks, size_t cell_count, TickVisitor visit) const;
  void ForEachSample(size_t cell_count, SampleVisitor visit) const;

 private:
  // Until `visit` says that it has had all.
  void ReadAgain(absl::FunctionRef<bool(const proto::Update&)> visit) const;
  [[noreturn]] void Changed() const;

  bool is_known_ = false;
  UniqueFd file_;
  std::string name_;
  std::vector<TickChanges> changes_;  // Both are the first few, or none once there are too many.
  std::vector<TimeSample> samples_;
  uint64_t change_bytes_ = 0;
  uint64_t sample_count_ = 0;
};

}  // namespace dowse::capture
