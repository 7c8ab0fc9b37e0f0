// Carries one process's records from its rings, through the stack resolver, to their consumers.
//
// It owns those parts and connects them; the work is theirs. To take a new kind of record, write a
// consumer as counting/consumer.h says, and add a line to the constructor.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <deque>
#include <functional>
#include <memory>
#include <memory_resource>
#include <optional>
#include <string>
#include <vector>

#include "collector/heap/custom_heap_consumer.h"
#include "collector/heap/malloc_consumer.h"
#include "collector/interpreter/interpreter.h"
#include "collector/locks/lock_consumer.h"
#include "collector/memory/leak_scan.h"
#include "collector/memory/mapping_consumer.h"
#include "collector/memory/rss_monitor.h"
#include "collector/patches/patch_consumer.h"
#include "collector/processes/title_watch.h"
#include "collector/rings/agent_channel.h"
#include "collector/stacks/stack_resolver.h"
#include "collector/stacks/wait_kinds.h"
#include "collector/time/cpu_sample_consumer.h"
#include "collector/time/wall_sampler.h"

namespace dowse::collector {

class Pipeline;

// What a guardrail has imposed on all processes of a recording.
struct IntervalFloor {
  uint64_t bytes = 0;
  std::string why;
};

// What a ring's earlier records have established. It follows the thread to another ring.
struct Stream {
  std::shared_ptr<Thread> thread;
  WalkedStack walked;
  capture::StackId sample_stack{};
  MallocConsumer::RingState* malloc = nullptr;
  Interpreter::RingState* interpreted = nullptr;  // From its first record of that.
  uint64_t last_time = 0;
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

// One pass over the rings of all processes.
struct Round {
  uint64_t horizon;  // Later records stay in their rings.
  size_t process_count;
  std::pmr::memory_resource& arena;
  UnwinderPool& pool;
  std::vector<Run>& runs;
};

class Pipeline {
 public:
  // What the pipelines of a recording have in common. The constructor hands each part its share.
  struct Shared {
    const Options& options;
    const Clock& clock;
    const IntervalFloor& floor;
    FileTables& tables;
    Aggregator& aggregator;
    Drainer& drainer;
    patching::Planner& planner;
    LocalNames& local_names;
  };

  Pipeline(const Shared& shared, capture::ProcessId process, pid_t pid,
           std::unique_ptr<SharedView> view, UniqueFd executable);
  Pipeline(const Pipeline&) = delete;
  Pipeline& operator=(const Pipeline&) = delete;

  // The process will write no more. It ended at `time`, or with its last record if that is later.
  void EndAt(uint64_t time) { end_time_ = time; }

  // Takes the round's records out of the rings, resolves the stacks that cannot wait, and adds the
  // runs. Returns false if the process has ended, and that takes another round.
  bool Gather(const Round& round);

  // Counts the run's next record, then others as far as `limit`. Returns whether any remain.
  bool Replay(Run& run, uint64_t limit);

  // Those that look at the process from outside do nothing once it is ending.
  void SampleWall();
  void LookForHangs();
  bool WatchMemory(SurveyTurns& turns);  // As RssMonitor::Look.
  void ReadCpuClock();

  // A process gets one last look at its memory: at its exit, or at the end of the recording. Its
  // records must be counted between these two. Neither is to be continued after false.
  bool BeginLastLook();
  bool TakeLastSurvey();
  void SearchForHolders(bool is_waiting);  // Once, and only if that was wanted.
  bool is_due_for_last_look() const { return may_get_last_look() && agent_.is_paused_at_exit(); }
  Result<ScanConditions> LeakScanConditions(const capture::proto::Process& facts) const;

  // As in Consumer, for all of them.
  void Flush();
  void BeforeDump();
  void EndFile();
  void CarryOver(Renumbering& renumbering);
  void Describe(capture::proto::Process& facts) const;
  uint64_t held_bytes() const;

  AgentChannel& agent() { return agent_; }
  const AgentChannel& agent() const { return agent_; }
  StackResolver& stacks() { return stacks_; }
  ProcessHeap& malloc_heap() { return malloc_.heap(); }
  const RecordedMemory& memory() const { return rss_->memory(); }
  uint64_t resident_bytes() const { return rss_->bytes(); }  // As last seen.
  pid_t pid() const { return pid_; }
  bool has_ended() const { return has_ended_; }

 private:
  using Handler = std::function<bool(const wire::RecordHeader&, const Origin&)>;

  template <typename Part, typename... Arguments>
  Part& Add(Arguments&&... arguments);
  template <typename Record, typename Part>
  void Route(wire::RecordKind kind, Part& consumer);

  void AddStreams(uint32_t count);
  bool Dispatch(Stream& stream, const wire::RecordHeader& record);
  bool TakeCopy(Stream& stream, const wire::StackCopyRecord& record);
  bool TakeInterpreted(Stream& stream, const wire::RecordHeader& record);
  capture::StackId Woven(const Stream& stream, capture::StackId native);
  capture::StackId ReadBlocked(pid_t tid, int memory, const process::SyscallState& where,
                               const std::optional<process::Schedule>& schedule);
  bool FindInterpreter();
  void RepairMappings();
  void Close();
  void DescribeInterval(capture::proto::Process& facts) const;
  bool is_observable() const { return !end_time_ && !agent_.is_corrupt(); }
  bool may_get_last_look() const { return is_observable() && !has_had_last_look_; }

  const pid_t pid_;
  const Clock& clock_;
  const IntervalFloor& floor_;
  FileTables& tables_;
  Aggregator& aggregator_;
  AgentChannel agent_;
  StackResolver stacks_;
  WaitKinds wait_kinds_;
  std::unique_ptr<Interpreter> interpreter_;
  ThreadTable threads_;
  std::deque<Stream> streams_;  // By ring.

  std::vector<std::unique_ptr<Consumer>> consumers_;
  std::vector<Handler> handlers_;  // By kind of record.
  MallocConsumer& malloc_;
  MappingConsumer* mappings_;
  PatchConsumer* patches_;
  CustomHeapConsumer* custom_heaps_;
  LeakHints* leak_hints_;
  CpuSampleConsumer* cpu_;
  RssMonitor* rss_;
  TitleWatch* title_ = nullptr;
  WallSampler* wall_ = nullptr;
  LockConsumer* locks_ = nullptr;

  uint64_t last_time_ = 0;
  std::optional<uint64_t> end_time_;
  uint64_t exit_ns_ = 0;
  uint64_t repaired_drops_ = 0;
  uint64_t next_repair_ns_ = 0;
  bool has_had_last_look_ = false;
  bool has_searched_holders_ = false;
  bool has_ended_ = false;
};

}  // namespace dowse::collector
