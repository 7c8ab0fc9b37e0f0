#include "collector/processes/pipeline.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <string_view>
#include <utility>

#include "capture/model.h"
#include "collector/events/event_consumer.h"
#include "collector/heap/old_free_consumer.h"
#include "collector/memory/holder_search.h"
#include "collector/memory/leak_hints.h"
#include "collector/rings/record_order.h"
#include "collector/time/supplied_sample_consumer.h"

namespace dowse::collector {
namespace {

using wire::RecordKind;

constexpr int kMostRecordsAtOnce = 4096;  // Lets the caller flush in the middle of a long run.
constexpr ptrdiff_t kPrefetchBytes = 192;

std::string_view NameIn(const wire::ThreadRecord& record) {
  return {record.name.data(), strnlen(record.name.data(), record.name.size())};
}

}  // namespace

template <typename Part, typename... Arguments>
Part& Pipeline::Add(Arguments&&... arguments) {
  consumers_.push_back(std::make_unique<Part>(std::forward<Arguments>(arguments)...));
  return static_cast<Part&>(*consumers_.back());
}

template <typename Record, typename Part>
void Pipeline::Route(RecordKind kind, Part& consumer) {
  handlers_.resize(std::max<size_t>(handlers_.size(), IndexOf(kind) + 1));
  handlers_[IndexOf(kind)] = [&consumer](const wire::RecordHeader& record, const Origin& origin) {
    return LengthOf(record) >= sizeof(Record) && consumer.Take(record.As<Record>(), origin);
  };
}

Pipeline::Pipeline(const Shared& shared, capture::ProcessId process, pid_t pid,
                   std::unique_ptr<SharedView> view, UniqueFd executable)
    : pid_(pid),
      clock_(shared.clock),
      floor_(shared.floor),
      tables_(shared.tables),
      aggregator_(shared.aggregator),
      agent_(std::move(view), clock_, shared.drainer),
      stacks_(process, pid, std::move(executable), agent_.memory(), shared.options, clock_,
              shared.tables),
      wait_kinds_(tables_.tree, stacks_.modules(), shared.local_names),
      threads_(process, shared.options.threads, shared.tables.threads, aggregator_),
      malloc_(Add<MallocConsumer>(process, aggregator_)) {
  const Options& options = shared.options;
  FileTables& tables = shared.tables;
  const TimeSamples time(aggregator_, malloc_.heap(), tables.tree, tables.event_log);
  agent_.header().least_interval = floor_.bytes;

  mappings_ = &Add<MappingConsumer>(process, aggregator_);
  patches_ =
      &Add<PatchConsumer>(agent_.memory(), stacks_.files(), shared.planner, options.ignores_heap);
  custom_heaps_ = &Add<CustomHeapConsumer>(process, aggregator_);
  for (const patching::Pool& pool : options.pools)
    custom_heaps_->DefinePool(pool, tables.event_log.HeapNamed(pool.name));
  title_ = &Add<TitleWatch>(pid);
  leak_hints_ = &Add<LeakHints>(malloc_.heap(), aggregator_);
  cpu_ = &Add<CpuSampleConsumer>(pid, options, agent_.header(), threads_, time);
  rss_ = &Add<RssMonitor>(RecordedMemory{pid, agent_.inode(), malloc_.heap(), *mappings_},
                          options.ignores_heap, aggregator_, tables.update);
  if (options.wall_period_ns != 0) {
    wall_ = &Add<WallSampler>(pid, options, clock_, threads_, time,
                              std::bind_front(&Pipeline::ReadBlocked, this));
  }

  if (options.watches_locks) {
    locks_ = &Add<LockConsumer>(
        LockConsumer::Parts{clock_, time, tables.event_log, wait_kinds_, agent_.header()},
        LockTable(pid, malloc_.heap(), AllModules(stacks_.modules(), tables.modules, clock_),
                  shared.local_names, tables.event_log),
        HolderStacks(stacks_.modules(), stacks_.builder(), tables.tree),
        HangWatch(pid, threads_, tables.tree, std::bind_front(&Pipeline::ReadBlocked, this)));
    Route<wire::LockWaitRecord>(RecordKind::kLockWait, *locks_);
    Route<wire::LockReleaseRecord>(RecordKind::kLockRelease, *locks_);
  }

  Route<wire::ModuleRecord>(RecordKind::kPatchRequest, *patches_);
  Route<wire::MappingRecord>(RecordKind::kMapping, *mappings_);
  Route<wire::OldFreeRecord>(
      RecordKind::kOldFree,
      Add<OldFreeConsumer>(malloc_.heap(), agent_.header(), clock_, aggregator_, tables.tree));
  Route<wire::CustomAllocationRecord>(RecordKind::kCustomAllocation, *custom_heaps_);
  Route<wire::CustomFreeRecord>(RecordKind::kCustomFree, *custom_heaps_);
  Route<wire::LeakHintRecord>(RecordKind::kLeakHint, *leak_hints_);
  Route<wire::CpuSampleRecord>(RecordKind::kCpuSample, *cpu_);
  Route<wire::SuppliedSampleRecord>(RecordKind::kSuppliedSample,
                                    Add<SuppliedSampleConsumer>(clock_, time));
  Route<wire::EventRecord>(RecordKind::kEvent,
                           Add<EventConsumer>(process, options.part_ns != 0, clock_, aggregator_,
                                              tables.event_log, *custom_heaps_));
}

void Pipeline::AddStreams(uint32_t count) {
  while (streams_.size() < count) streams_.push_back({.malloc = &malloc_.AddRing()});
}

bool Pipeline::Gather(const Round& round) {
  if (has_ended_) return true;
  const size_t earlier_runs = round.runs.size();
  std::vector<EarlyRecord> early_records;
  const auto take = [&](uint32_t ring, const Batch& batch, std::span<wire::RecordHeader*> early) {
    AddStreams(ring + 1);
    Stream& stream = streams_[ring];
    for (wire::RecordHeader* header : early) early_records.push_back({header, ring});
    if (const std::byte* first = batch.records.data(); !batch.records.empty()) {
      round.runs.push_back({this, &stream, first, first + batch.records.size(),
                            OrderOf(*reinterpret_cast<const wire::RecordHeader*>(first))});
    }
    stream.last_time = std::max(stream.last_time, batch.last_time);
    last_time_ = std::max(last_time_, batch.last_time);
  };
  const bool is_drained = agent_.Take(round.horizon, round.arena, round.process_count, take);
  AddStreams(agent_.ring_count());
  for (uint32_t ring = 0; threads_.has_choice() && ring < streams_.size(); ++ring) {
    if (streams_[ring].thread != nullptr) agent_.Mute(ring, !streams_[ring].thread->is_chosen);
  }
  if (round.runs.size() != earlier_runs) stacks_.ReadPerfMap();
  if (!stacks_.ResolveEarly(early_records, round.pool)) agent_.MarkCorrupt();
  agent_.ReadStatus();

  // To follow a running writer closely would take each cache line from it. It rings when it must.
  if (!end_time_) return true;
  if (!is_drained || *end_time_ > round.horizon) return false;
  round.runs.push_back(
      {this, nullptr, nullptr, nullptr, OrderOf(std::max(*end_time_, last_time_) + 1, true)});
  return true;
}

bool Pipeline::Replay(Run& run, uint64_t limit) {
  if (run.stream == nullptr) {
    aggregator_.AdvanceTo(clock_.Nanoseconds(TimeOfOrder(run.order)));
    Close();
    return false;
  }
  // In registers, since this loop is most of the collector's work.
  Aggregator& aggregator = aggregator_;
  MallocConsumer& malloc = malloc_;
  const Clock& clock = clock_;
  Stream& stream = *run.stream;
  const std::byte* next = run.next;
  for (int left = kMostRecordsAtOnce;; --left) {
    const auto& record = *reinterpret_cast<const wire::RecordHeader*>(next);
    for (const auto* end = next + std::min(kPrefetchBytes, run.end - next); run.prefetched < end;) {
      const auto& coming = *reinterpret_cast<const wire::RecordHeader*>(run.prefetched);
      if (coming.kind() <= RecordKind::kFree) malloc.Prefetch(coming.operand());
      run.prefetched += LengthOf(coming);
    }
    aggregator.AdvanceTo(clock.Nanoseconds(record.time));
    bool is_sound = true;
    if (record.kind() == RecordKind::kFree) {
      malloc.Free(record.operand());
    } else if (record.kind() == RecordKind::kRepeat && stream.thread != nullptr &&
               stream.interpreted == nullptr) {
      is_sound =
          malloc.Repeat(record.As<wire::RepeatRecord>(), *stream.malloc, stream.thread->owner);
    } else {
      is_sound = Dispatch(stream, record);
    }
    if (!is_sound) [[unlikely]] {
      agent_.MarkCorrupt();
      return false;
    }
    next += LengthOf(record);
    if (next == run.end) return false;
    const uint64_t order = OrderOf(*reinterpret_cast<const wire::RecordHeader*>(next));
    if (order > limit || left == 0) {
      run.next = next;
      run.order = order;
      return true;
    }
  }
}

// The kinds named here change the stream. All others go to their consumer by the table. False means
// that the record makes no sense.
bool Pipeline::Dispatch(Stream& stream, const wire::RecordHeader& record) {
  const RecordKind kind = record.kind();
  if (stream.thread == nullptr && kind != RecordKind::kThreadStart && kind != RecordKind::kHandover)
    return false;
  switch (kind) {
    case RecordKind::kHandover:
      if (record.operand() >= streams_.size()) return false;
      std::swap(stream, streams_[record.operand()]);
      return true;
    case RecordKind::kThreadStart: {
      const auto& start = record.As<wire::ThreadRecord>();
      stream.thread = threads_.Introduce(start.tid, NameIn(start), start.is_second_ring != 0);
      stream.malloc->ForgetMemo();
      return true;
    }
    case RecordKind::kThreadName: {
      const auto& renamed = record.As<wire::ThreadRecord>();
      threads_.Rename(renamed.tid, NameIn(renamed));
      return true;
    }
    case RecordKind::kAllocation: {
      const auto& allocation = record.As<wire::AllocationRecord>();
      const auto stack = stacks_.StackOf(allocation, stream.walked);
      return stack && malloc_.Allocate(allocation, *stream.malloc,
                                       {*stream.thread, Woven(stream, *stack)}, *stack);
    }
    case RecordKind::kRepeat:
      return malloc_.Repeat(record.As<wire::RepeatRecord>(), *stream.malloc, stream.thread->owner,
                            IndexOf(stream.interpreted->path.back()),
                            [&](capture::StackId native) { return Woven(stream, native); });
    case RecordKind::kInterpretedStack:
    case RecordKind::kCode:
      return TakeInterpreted(stream, record);
    case RecordKind::kFreeBeforeRealloc:
      malloc_.BeginRealloc(record, *stream.malloc);
      return true;
    case RecordKind::kReallocFailed:
      malloc_.UndoRealloc(record, *stream.malloc);
      return true;
    case RecordKind::kWalkedStack: {
      const auto stack = stacks_.StackOf(record.As<wire::WalkedStackRecord>(), stream.walked);
      if (stack) stream.sample_stack = Woven(stream, *stack);
      return stack.has_value();
    }
    case RecordKind::kAddresses:
      stream.sample_stack = stacks_.StackOf(record);
      return true;
    case RecordKind::kStackCopy:
      return TakeCopy(stream, record.As<wire::StackCopyRecord>());
    case RecordKind::kModuleLoad:
    case RecordKind::kModuleUnload:
      return true;  // The resolver has had them.
    default:
      return IndexOf(kind) < handlers_.size() && handlers_[IndexOf(kind)] != nullptr &&
             handlers_[IndexOf(kind)](record, {*stream.thread, stream.sample_stack});
  }
}

bool Pipeline::TakeCopy(Stream& stream, const wire::StackCopyRecord& record) {
  switch (record.purpose) {
    case wire::CopyPurpose::kAllocation:
      malloc_.Allocate(record, {*stream.thread, Woven(stream, stacks_.StackOf(record.header))});
      return true;
    case wire::CopyPurpose::kSampleStack:
      stream.sample_stack = Woven(stream, stacks_.StackOf(record.header));
      return true;
    case wire::CopyPurpose::kRuleRequest:
      return true;
  }
  return false;
}

bool Pipeline::FindInterpreter() {
  if (interpreter_ == nullptr)
    interpreter_ = Interpreter::Of(agent_.header().interpreter, tables_, stacks_.builder());
  return interpreter_ != nullptr;
}

bool Pipeline::TakeInterpreted(Stream& stream, const wire::RecordHeader& record) {
  if (!FindInterpreter()) return false;
  if (stream.interpreted == nullptr) stream.interpreted = &interpreter_->AddRing();
  return interpreter_->Take(record, *stream.interpreted);
}

capture::StackId Pipeline::Woven(const Stream& stream, capture::StackId native) {
  return stream.interpreted != nullptr ? interpreter_->Weave(native, *stream.interpreted) : native;
}

capture::StackId Pipeline::ReadBlocked(pid_t tid, int memory, const process::SyscallState& where,
                                       const std::optional<process::Schedule>& schedule) {
  const capture::StackId native = stacks_.blocked().Read(tid, memory, where, schedule);
  if (native == capture::StackId{}) return native;
  const capture::proto::Cut kind =
      wait_kinds_.Of(native, where, memory, agent_.header().interpreter.runtime);
  const capture::StackId woven =
      FindInterpreter() ? interpreter_->WeaveBlocked(native, tid, memory) : native;
  if (woven != native && process::ScheduleOf(pid_, tid) != schedule) return {};
  return tables_.tree.Extend(woven, capture::StackTree::FrameOf(kind));
}

void Pipeline::SampleWall() {
  if (is_observable()) wall_->Look();
}

void Pipeline::LookForHangs() {
  if (is_observable()) locks_->LookForHangs();
}

bool Pipeline::WatchMemory(SurveyTurns& turns) {
  constexpr uint64_t kWorthAnExitPause = 8 << 20;
  if (!may_get_last_look()) return false;
  if (aggregator_.now_ns() >= next_repair_ns_) RepairMappings();
  title_->Look(aggregator_.now_ns());
  const bool was_large = rss_->bytes() >= kWorthAnExitPause;
  const bool has_surveyed = rss_->Look(turns);
  if (!was_large && rss_->bytes() >= kWorthAnExitPause) agent_.AskToPauseAtExit();
  return has_surveyed;
}

void Pipeline::ReadCpuClock() {
  if (is_observable()) cpu_->ReadCpuClock();
}

bool Pipeline::BeginLastLook() {
  return is_observable() && !std::exchange(has_had_last_look_, true);
}

bool Pipeline::TakeLastSurvey() {
  if (end_time_) return false;
  if (agent_.is_paused_at_exit()) exit_ns_ = aggregator_.now_ns();
  RepairMappings();
  rss_->Survey(/*is_last=*/true);
  return true;
}

void Pipeline::SearchForHolders(bool is_waiting) {
  if (agent_.holder_search() != wire::HolderSearch::kNotWanted && is_observable() &&
      !std::exchange(has_searched_holders_, true))
    collector::SearchForHolders(memory(), is_waiting, tables_.update);
  agent_.SetHolderSearch(wire::HolderSearch::kDone);
}

Result<ScanConditions> Pipeline::LeakScanConditions(const capture::proto::Process& facts) const {
  const AgentStatus& status = agent_.status();
  if (agent_.is_corrupt() || status.dropped_records != 0 || status.gave_up != wire::GaveUp::kNo)
    return Error("some of its records are missing, so freed blocks would look lost");
  const auto is_reallocating = [](const Stream& stream) {
    return stream.malloc->BeganReallocAt(stream.last_time);
  };
  capture::proto::Process now = facts;
  patches_->Describe(now);
  const bool sees_every_allocator =
      now.obstacle() == capture::proto::OBSTACLE_NONE && !capture::HasUnseenAllocator(now);
  return ScanConditions{.knows_every_block = status.widest_interval == 0 && floor_.bytes == 0 &&
                                             !status.bypasses_hooks && status.unhooked_slots == 0 &&
                                             !facts.was_running() && !facts.was_forked() &&
                                             sees_every_allocator,
                        .is_reallocating = std::ranges::any_of(streams_, is_reallocating),
                        .uses_glibc_malloc = agent_.header().has_other_allocator == 0,
                        .exiting_thread = agent_.header().exiting_thread,
                        .exit_function = agent_.header().exit_function,
                        .modules = stacks_.modules().Snapshot(),
                        .hints = leak_hints_};
}

void Pipeline::RepairMappings() {
  const uint64_t drops = agent_.status().dropped_records;
  if (!is_observable() || std::exchange(repaired_drops_, drops) == drops) return;
  mappings_->ForgetUnmapped(pid_);
  next_repair_ns_ = aggregator_.now_ns() + 1'000'000'000;
}

void Pipeline::Flush() {
  ReadCpuClock();
  stacks_.ReadPerfMap();
  for (const auto& consumer : consumers_) consumer->Flush();
}

void Pipeline::BeforeDump() {
  for (const auto& consumer : consumers_) consumer->BeforeDump();
}

void Pipeline::EndFile() {
  ReadCpuClock();
  for (const auto& consumer : consumers_) consumer->EndFile();
}

void Pipeline::CarryOver(Renumbering& renumbering) {
  stacks_.BeginCarryOver(renumbering, aggregator_.now_ns());
  for (Stream& stream : streams_) {
    stream.walked.CarryOver(renumbering);
    stream.sample_stack = renumbering.Keep(stream.sample_stack);
  }
  wait_kinds_.StartOver();
  if (interpreter_ != nullptr) interpreter_->CarryOver(renumbering);
  threads_.BeginCarryOver(renumbering);
  for (const auto& consumer : consumers_) consumer->CarryOver({renumbering, threads_});
  threads_.EndCarryOver();
  stacks_.EndCarryOver(renumbering);
}

void Pipeline::Close() {
  EndFile();
  stacks_.ReadPerfMap();
  // Backwards, since the end of malloc's heap is the end of the process.
  for (auto last = consumers_.rbegin(); last != consumers_.rend(); ++last) (*last)->Close();
  has_ended_ = true;
}

void Pipeline::Describe(capture::proto::Process& facts) const {
  facts.set_exit_ns(exit_ns_);
  agent_.Describe(facts);
  if (!agent_.is_corrupt()) DescribeInterpreter(agent_.header().interpreter, facts);
  for (const auto& consumer : consumers_) consumer->Describe(facts);
  DescribeInterval(facts);
}

void Pipeline::DescribeInterval(capture::proto::Process& facts) const {
  double interval_sum = malloc_.heap().interval_sum;
  double allocated_bytes = malloc_.heap().allocated_bytes;
  for (const auto& [id, heap] : custom_heaps_->heaps()) {
    interval_sum += heap.interval_sum;
    allocated_bytes += heap.allocated_bytes;
  }
  facts.set_least_interval(floor_.bytes);
  facts.set_coarsened_for(floor_.why);
  const AgentStatus& status = agent_.status();
  if (status.widest_interval == 0 && interval_sum <= 0 && floor_.bytes == 0) return;
  facts.set_sampled_since_ns(status.sampled_since_ns);
  // Before the first sample, the interval that the agent chose is all there is to go by.
  const double mean = interval_sum > 0 ? interval_sum / allocated_bytes
                                       : static_cast<double>(status.widest_interval);
  // Thinning has made the earlier samples that coarse too.
  facts.set_mean_interval(wire::IntervalBytes(
      wire::IntervalOf(std::max(static_cast<uint64_t>(std::ceil(mean)), floor_.bytes))));
}

uint64_t Pipeline::held_bytes() const {
  uint64_t bytes = sizeof *this + stacks_.held_bytes();
  if (interpreter_ != nullptr) bytes += interpreter_->held_bytes();
  for (const auto& consumer : consumers_) bytes += consumer->held_bytes();
  return bytes;
}

}  // namespace dowse::collector
