#include "collector/memory/leak_scan.h"

#include <algorithm>
#include <bit>
#include <future>
#include <thread>

#include "arch/registers.h"
#include "inspect/own_suppressions.h"

namespace dowse::collector {
namespace {

constexpr int kMostFreezes = 20;
constexpr int kMostReadings = 3;
constexpr int kMostScanRows = 64 << 10;

// The frames of exit and of our hook are full of stale words from earlier, deeper calls. So the
// thread is taken to be where it called them.
void LeaveExit(inspect::FrozenThread& thread, const inspect::Target& target,
               const std::vector<unwind::Mapping>& modules, uint64_t exit_function) {
  constexpr size_t kStackBytes = 16 << 10;
  unwind::Registers registers = thread.registers;
  const uint64_t sp = registers.values[arch::kSp];
  const std::string bytes = target.memory.ReadUpTo(sp, kStackBytes);
  const unwind::StackCopy stack{sp, std::as_bytes(std::span(bytes))};
  bool has_left_agent = false;
  for (uint64_t step_back = 0;; step_back = 1) {
    const uint64_t pc = registers.values[arch::kPc] - step_back;
    const unwind::Mapping* module = unwind::MappingAt(modules, pc);
    if (module == nullptr || module->call_frames == nullptr) return;
    const unwind::FrameRule& rule = module->call_frames->RuleAt(pc - module->bias);
    if ((!module->is_agent && module != unwind::MappingAt(modules, exit_function)) ||
        rule.kind == unwind::FrameRule::Kind::kSignal || unwind::StepByRule(rule, registers, stack))
      return;
    has_left_agent |= !module->is_agent;
    const bool is_exit =
        module->call_frames->FunctionStart(pc - module->bias) + module->bias == exit_function;
    if (!has_left_agent || is_exit) thread = {thread.tid, registers, thread.thread_pointer, true};
    if (is_exit) return;
  }
}

// Sorts one region's blocks without comparing them, by a place and a bit for each word.
class RegionSorter {
 public:
  void Add(const Block& block) {
    const size_t word = block.offset / 8;
    places_[word] = &block;
    bits_[word / 64] |= uint64_t{1} << word % 64;
  }

  template <typename Visit>
  void Drain(Visit visit) {
    for (size_t i = 0; i < bits_.size(); ++i) {
      for (uint64_t& bits = bits_[i]; bits != 0; bits &= bits - 1)
        visit(*places_[64 * i + std::countr_zero(bits)]);
    }
  }

 private:
  static constexpr size_t kWords = LiveBlocks::kRegionBytes / 8;
  std::vector<const Block*> places_ = std::vector<const Block*>(kWords);
  std::array<uint64_t, kWords / 64> bits_{};
};

}  // namespace

bool LeakScan::BeginAttempt() {
  if (!is_over_ && ++attempts_ > 1) std::this_thread::sleep_for(std::chrono::milliseconds(1));
  return !is_over_;
}

Status LeakScan::Read(std::span<inspect::FrozenThread> threads, const ScanConditions& conditions) {
  if (conditions.is_reallocating && attempts_ < kMostFreezes) return {};
  const Status status = ReadPointers(threads, conditions);
  is_over_ = !absl::IsAborted(status) || ++readings_ == kMostReadings;
  return is_over_ ? status : Status();
}

Status LeakScan::ReadPointers(std::span<inspect::FrozenThread> threads,
                              const ScanConditions& conditions) {
  const inspect::Target target(threads[0].tid);
  if (!target.memory.is_open()) return SystemError("its memory could not be read");
  for (inspect::FrozenThread& thread : threads) {
    if (!thread.spared && thread.thread_pointer == conditions.exiting_thread)
      LeaveExit(thread, target, *conditions.modules, conditions.exit_function);
  }
  // Each goes through all the blocks, while the process waits.
  auto listed = std::async(std::launch::async | std::launch::deferred, [this] { ListBlocks(); });
  const inspect::Layout layout = inspect::ReadLayout(target, memory_.Summarise());
  listed.get();
  if (!layout.has_ring) return Error("it had ended, or begun another program");
  is_whole_ = conditions.knows_every_block && !conditions.is_reallocating;
  auto result = inspect::ScanForPointers(
      target, layout, {ranges_, threads, is_whole_, conditions.uses_glibc_malloc});
  DOWSE_TRY(result.status());
  result_ = *std::move(result);
  if (LeakHints* hints = conditions.hints) {
    KeepIgnored(hints->IgnoredBlocks());
    hints->set_suppressions(inspect::ReadOwnSuppressions(target, *conditions.modules));
  }
  if (process::ResidentBytesOf(target.tid) == 0) return Error("it was killed meanwhile");
  spared_threads_ = 0;
  for (const inspect::FrozenThread& thread : threads) {
    if (thread.HasRun(memory_.pid))
      return absl::AbortedError(
          "a thread kept sending or receiving, and a stop would have cut that short");
    spared_threads_ += thread.spared ? 1 : 0;
  }
  return {};
}

void LeakScan::ListBlocks() {
  size_t count = 0;
  memory_.heap.blocks.ForEachRegion([&](uint64_t, const auto& blocks) { count += blocks.size(); });
  ranges_.clear();
  ranges_.reserve(count);
  RegionSorter sorter;
  memory_.heap.blocks.ForEachRegion([&](uint64_t region, const auto& blocks) {
    for (const Block& block : blocks) sorter.Add(block);
    sorter.Drain([&](const Block& block) {
      ranges_.push_back({region + block.offset, region + block.offset + block.size.bytes()});
    });
  });
}

// As in LeakSanitizer they are roots, so what only they point to is not lost either.
void LeakScan::KeepIgnored(std::span<const uint64_t> ignored) {
  ignored_bytes_ = 0;
  for (const uint64_t start : ignored) {
    const size_t index =
        std::ranges::lower_bound(ranges_, start, {}, &inspect::Range::start) - ranges_.begin();
    result_->graph.AddRoot(index);
    ignored_bytes_ += WeightOf(BlockAt(index).size).bytes.value;
  }
}

void LeakScan::Write(const Status& status, uint64_t time_ns, const Clock& clock,
                     capture::proto::Update& update) {
  capture::proto::Scan facts;
  facts.set_process(IndexOf(memory_.heap.process));
  facts.set_time_ns(time_ns);
  if (!status.ok()) {
    facts.set_failure(MessageOf(status));
    *update.add_scans() = facts;
    return;
  }
  struct Loss {
    capture::Estimate bytes;
    double blocks = 0;
  };
  absl::flat_hash_map<std::pair<capture::CellId, capture::CellId>, Loss> losses;
  for (const auto& [index, leader] : result_->graph.FindLost()) {
    const Block& block = BlockAt(index);
    const Weight weight = WeightOf(block.size);
    Loss& loss = losses[{block.cell, leader != index ? BlockAt(leader).cell : capture::CellId{}}];
    loss.bytes += weight.bytes;
    loss.blocks += weight.blocks.value;
  }
  facts.set_is_whole(is_whole_);
  facts.set_spared_threads(spared_threads_);
  facts.set_scanned_bytes(result_->scanned_bytes);
  facts.set_ignored_bytes(ignored_bytes_);
  facts.set_duration_ns(clock.Now() - std::min(clock.Now(), facts.time_ns()));
  capture::proto::Scan* scan = &(*update.add_scans() = facts);
  for (const auto& [cells, loss] : losses) {
    if (scan->cells_size() == kMostScanRows) scan = &(*update.add_scans() = facts);
    scan->add_cells(IndexOf(cells.first));
    scan->add_leaders(IndexOf(cells.second));
    scan->add_bytes(loss.bytes.value);
    scan->add_variances(loss.bytes.variance);
    scan->add_blocks(loss.blocks);
  }
}

}  // namespace dowse::collector
