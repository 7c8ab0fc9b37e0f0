// One process's records, on their way from its shared memory into the books.
#pragma once

#include <absl/container/flat_hash_map.h>
#include <sys/types.h>

#include <cstdint>
#include <deque>
#include <memory>
#include <memory_resource>
#include <optional>
#include <vector>

#include "base/files.h"
#include "collector/address_space.h"
#include "collector/ledger.h"
#include "collector/ring_reader.h"
#include "collector/rule_publisher.h"
#include "collector/shared_view.h"
#include "collector/unwinder_pool.h"

namespace dowse::collector {

inline constexpr size_t kMaxThreadsPerProcess = 65536;

class Feed;

// A ring, with what its earlier records have established.
struct Stream {
  RingReader reader;
  capture::ThreadId thread{};
  std::vector<capture::StackId> path{1};  // The last walked stack, at each depth from zero.
  std::vector<capture::CellId> memo;      // By slot.
  uint64_t reallocated_address = 0;
  std::optional<FreedBlock> reallocated;
};

// Records of one ring that wait for their turn. Without a stream, it is the process's end.
struct Run {
  Feed* feed;
  Stream* stream;
  const std::byte* next;
  const std::byte* end;
  uint64_t order;
  const std::byte* prefetched = next;
};

// On equal times a free goes first, since the other record may be the reuse of its address.
constexpr uint64_t OrderOf(uint64_t time, bool is_free) { return time * 2 + (is_free ? 0 : 1); }

inline uint64_t OrderOf(const wire::RecordHeader& record) {
  return OrderOf(record.time, record.kind() == wire::RecordKind::kFree ||
                                  record.kind() == wire::RecordKind::kFreeBeforeRealloc);
}

class Feed {
 public:
  Feed(Ledger& ledger, capture::ProcessId process, pid_t pid, std::unique_ptr<SharedView> view,
       UniqueFd executable);
  Feed(const Feed&) = delete;
  Feed& operator=(const Feed&) = delete;
  ~Feed();

  // The process will write no more. It ended at `time`, or with its last record if that is later.
  void EndAt(uint64_t time) { end_time_ = time; }

  // Takes the records up to `horizon` out of the rings, and unwinds the stack copies among them.
  // Returns false if later records remain.
  bool Gather(uint64_t horizon, std::pmr::memory_resource& arena, UnwinderPool& pool,
              std::vector<Run>& runs);

  // Books the run's next record, then others as far as `limit`. Returns whether any remain.
  bool Replay(Run& run, uint64_t limit);

  void FlushPeak() { ledger_.books.FlushPeak(account_); }

  // Brings up to date what the shared memory and the books know about the process.
  void Describe(capture::proto::Process& facts) const;

  wire::Header& header() const { return view_->memory().header; }
  bool has_ended() const { return end_ns_ != 0; }
  bool is_corrupt() const { return is_corrupt_; }

 private:
  struct SlowRecord {
    wire::RecordHeader* header;
    Stream* stream;
  };

  bool FindNewRings();
  void ReadHeader();
  void Resolve(std::vector<SlowRecord>& records, UnwinderPool& pool);
  void Learn(const UnwindJob& job, std::vector<capture::FrameId>& frames);
  bool FollowRules(const wire::StackCopyRecord& record, std::vector<capture::FrameId>& frames);
  wire::WalkRule Publish(const unwind::Frame& frame, const wire::StackCopyRecord& record);
  capture::StackId StackOf(capture::proto::Cut cut, std::vector<capture::FrameId>& frames);
  capture::CellId FollowStack(Stream& stream, const wire::AllocationRecord& record);
  bool ApplyRare(Stream& stream, const wire::RecordHeader& record);
  capture::ThreadId StartThread(const wire::ThreadRecord& record);
  void NameThread(capture::ThreadId thread, int32_t tid, std::string_view name);
  void NoteCorruption();

  Ledger& ledger_;
  pid_t pid_;
  std::unique_ptr<SharedView> view_;
  UniqueFd executable_;
  Account account_;
  AddressSpace modules_;
  RulePublisher rules_;
  std::vector<std::pair<capture::FrameId, capture::StackId>> last_copied_;  // By depth.
  std::deque<Stream> streams_;
  absl::flat_hash_map<int32_t, capture::ThreadId> threads_;
  size_t thread_count_ = 0;
  uint64_t last_time_ = 0;
  std::optional<uint64_t> end_time_;
  uint64_t end_ns_ = 0;
  bool is_corrupt_ = false;

  // As last read from memory that still looked sound.
  struct Losses {
    uint64_t dropped_records = 0;
    uint64_t unreached_children = 0;
    uint64_t widest_interval = 0;
    uint64_t sampled_since_ns = 0;
    wire::GaveUp gave_up = wire::GaveUp::kNo;
  } losses_;
};

}  // namespace dowse::collector
