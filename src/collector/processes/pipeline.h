// One process's records, on their way from its shared memory into the aggregator.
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
#include "collector/stacks/address_space.h"
#include "collector/stacks/agent_frames.h"
#include "collector/events/event_consumer.h"
#include "collector/stacks/generated_code.h"
#include "collector/output/file_tables.h"
#include "collector/memory/mapping_consumer.h"
#include "collector/stacks/module_finder.h"
#include "collector/memory/rss_monitor.h"
#include "collector/rings/rings.h"
#include "collector/stacks/rule_publisher.h"
#include "collector/rings/shared_view.h"
#include "collector/counting/thread_table.h"
#include "collector/stacks/unwinder_pool.h"
#include "collector/time/wall_sampler.h"

namespace dowse::collector {

class Pipeline;

struct Memorized {
  // No thread has these labels, so the next repeat looks its cell up.
  static constexpr capture::LabelSetId kCellIsStale{UINT32_MAX};

  capture::StackId stack{};
  capture::LabelSetId labels{};  // That `cell` is for.
  capture::CellId cell{};
};

// What a ring's earlier records have established.
struct Stream {
  std::shared_ptr<Thread> thread;
  std::vector<capture::StackId> path{1};  // The last walked stack, at each depth from zero.
  std::vector<Memorized> memo;            // By slot.
  capture::StackId sample_stack{};
  uint64_t last_time = 0;
  uint64_t reallocated_time = 0;
  uint64_t reallocated_address = 0;
  std::optional<FreedBlock> reallocated;
};

// Records of one ring that wait for their turn. Without a stream, it is the process's end.
struct Run {
  Pipeline* pipeline;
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

class Pipeline {
 public:
  Pipeline(Ledger& ledger, capture::ProcessId process, pid_t pid, std::unique_ptr<SharedView> view,
       UniqueFd executable);
  Pipeline(const Pipeline&) = delete;
  Pipeline& operator=(const Pipeline&) = delete;
  ~Pipeline();

  // The process will write no more. It ended at `time`, or with its last record if that is later.
  void EndAt(uint64_t time) { end_time_ = time; }

  // Takes the records up to `horizon` out of the rings, and unwinds the stack copies among them.
  // Returns false if later records remain.
  bool Gather(uint64_t horizon, std::pmr::memory_resource& arena, UnwinderPool& pool,
              std::vector<Run>& runs);

  // Aggregator the run's next record, then others as far as `limit`. Returns whether any remain.
  bool Replay(Run& run, uint64_t limit);

  void SampleWall();

  // Returns whether the process is waiting at its exit for `TakeLeave`.
  bool WatchMemory();

  // The last look at its memory, with the search for leaks. `catch_up` aggregator its records.
  void TakeLeave(const capture::proto::Process& facts, const std::function<void()>& catch_up);

  // For want of a hook's word on it, call this as late as the process is still this image.
  void ReadCpuClock();

  // Adds what is pending to the ledger's update.
  void Flush();

  // Enters the time that no sample stands for, if the process outlives the file.
  void CloseTime();

  // Enters its live blocks, and all else that it still refers to, into a new file.
  void CarryOver(Renumbering& renumbering);

  // Has the agent obey the ledger's least interval. `ThinBlocks` brings the live blocks to it.
  void Coarsen();
  void ThinBlocks() { ledger_.aggregator.Thin(account_, ledger_.least_interval); }

  void ShrinkBlocks() { account_.blocks.Shrink(); }
  const ProcessHeap& malloc_account() const { return account_; }

  // Roughly, and without the blocks of malloc.
  uint64_t held_bytes() const;

  // Brings up to date what the shared memory and the aggregator know about the process.
  void Describe(capture::proto::Process& facts) const;

  wire::Header& header() const { return view_->memory().header; }
  AgentFrames& agent_frames() { return agent_frames_; }
  pid_t pid() const { return pid_; }
  const process::OomWatch::Watched& oom() const { return oom_; }
  uint64_t heard_ns() const { return heard_ns_; }
  double allocated_bytes() const { return account_.allocated_bytes; }
  bool has_ended() const { return end_ns_ != 0; }
  bool is_corrupt() const { return is_corrupt_; }

 private:
  struct SlowRecord {
    wire::RecordHeader* header;
    uint32_t ring;
  };

  void ReadHeader();
  void Resolve(std::vector<SlowRecord>& records, UnwinderPool& pool);
  void CrossUnannounced(UnwindJob& job);
  void Learn(const UnwindJob& job, const AddressSpace::Mappings& announced,
             std::vector<capture::FrameId>& frames);
  bool FollowRules(const wire::StackCopyRecord& record, std::vector<capture::FrameId>& frames);
  wire::WalkRule Publish(const unwind::Frame& frame, const wire::StackCopyRecord& record);
  capture::StackId StackOf(capture::proto::Cut cut, std::vector<capture::FrameId>& frames);
  capture::FrameId FrameOf(const unwind::Frame& frame);
  capture::StackId StackOf(const wire::AddressesRecord& record);
  void LoadModule(const wire::ModuleRecord& record);
  void AddMappingRow(const unwind::Mapping& mapping, uint64_t time_ns);
  bool FollowStack(Stream& stream, wire::StackChange change, const void* words);
  bool ApplyWalked(Stream& stream, const wire::AllocationRecord& record);
  bool ApplyWalked(Stream& stream, const wire::WalkedStackRecord& record);
  bool ApplyCopy(Stream& stream, const wire::StackCopyRecord& record);
  bool ApplyRare(Stream& stream, const wire::RecordHeader& record);
  void BookCpuSample(Stream& stream, uint64_t nanoseconds);
  void Close();
  void NoteCorruption();
  Holdings holdings() const { return {pid_, view_->inode(), account_, mappings_}; }

  Ledger& ledger_;
  pid_t pid_;
  std::unique_ptr<SharedView> view_;
  Rings rings_{*view_, ledger_.drainer};
  UniqueFd executable_;
  ProcessHeap account_;
  MappingConsumer mappings_{ledger_.aggregator, account_.process};
  RssMonitor residents_{ledger_, holdings()};
  process::OomWatch::Watched oom_;
  AddressSpace modules_;
  AllModules all_modules_{ledger_};
  uint32_t unload_count_ = 0;  // As of the last search among those.
  RulePublisher rules_;
  AgentFrames agent_frames_{ledger_.tree};
  std::vector<std::pair<capture::FrameId, capture::StackId>> last_copied_;  // By depth.
  // The stacks of this round's copies and address lists, until their turn comes.
  absl::flat_hash_map<const wire::RecordHeader*, capture::StackId> resolved_;
  std::deque<Stream> streams_;
  ThreadTable threads_{ledger_, account_.process};
  EventConsumer events_{ledger_, account_.process};
  GeneratedCode generated_code_{ledger_, pid_};
  std::optional<WallSampler> wall_;
  uint64_t sampled_cpu_ns_ = 0;
  uint64_t cpu_clock_ns_ = 0;
  uint64_t unmatched_frees_ = 0;
  uint64_t last_time_ = 0;
  uint64_t heard_ns_ = ledger_.aggregator.now_ns();  // When its rings last had news.
  std::optional<uint64_t> end_time_;
  uint64_t end_ns_ = 0;
  uint64_t exit_ns_ = 0;
  bool has_taken_leave_ = false;
  bool is_corrupt_ = false;

  // As last read from memory that still looked sound.
  struct Losses {
    uint64_t dropped_records = 0;
    uint64_t unreached_children = 0;
    uint64_t widest_interval = 0;
    uint64_t sampled_since_ns = 0;
    wire::GaveUp gave_up = wire::GaveUp::kNo;
    uint32_t timer_error = 0;
    bool was_sandboxed = false;
    bool bypasses_hooks = false;
    uint32_t unhooked_slots = 0;
    bool outran_collector = false;
  } losses_;
};

}  // namespace dowse::collector
