#include "fleet/tally.h"

#include <sys/file.h>

#include <algorithm>
#include <cstdlib>

#include "analysis/selection/scope.h"

namespace dowse::fleet {
namespace {

using capture::ProcessId;

bool IsLocked(int fd) {
  if (flock(fd, LOCK_SH | LOCK_NB) != 0) return errno == EWOULDBLOCK;
  flock(fd, LOCK_UN);
  return false;
}

double LargestShare(const Amounts& part, const Amounts& whole) {
  return std::max({part.heap.allocated.value / (whole.heap.allocated.value + 1),
                   part.heap.allocations.value / (whole.heap.allocations.value + 1),
                   part.cpu_ns / (whole.cpu_ns + 1), part.lock_ns() / (whole.lock_ns() + 1)});
}

}  // namespace

bool ProcessTally::HasHeap(const capture::Model& model) const {
  return analysis::SeesMalloc(model.start, facts) || total.heap.allocations.value > 0;
}

void Tally::CatchUp() {
  for (;;) {
    // The names of a file's last frames come after the next file has begun.
    const bool is_over = !files_.empty() && !IsLocked(file_.get());
    ReadOn();
    auto next = is_over ? OpenNextFile() : nullptr;
    if (next == nullptr) return;
    ReadOn();  // Where locks do not work, the file had all its updates before the next began.
    MoveOnTo(std::move(next));
  }
}

void Tally::ReadOn() {
  while (follower_ != nullptr && follower_->ReadChunk()) TakeChunk();
}

// Null until a file has its first update. One that another has overtaken never will.
std::unique_ptr<capture::CaptureFollower> Tally::OpenNextFile() {
  for (; !files_.empty(); files_.pop_front()) {
    auto next = std::make_unique<capture::CaptureFollower>(UniqueFd(dup(files_[0].get())),
                                                           capture::Detail::kEveryTick);
    if (next->ReadChunk() && next->ReadChunk()) return next;
    if (files_.size() == 1) break;
  }
  return nullptr;
}

void Tally::MoveOnTo(std::unique_ptr<capture::CaptureFollower> next) {
  // A program that keeps using the same stacks has about as many in each file.
  const bool forgets =
      follower_ != nullptr &&
      model().stacks.size() > std::max(most_stacks_, 2 * follower_->model().stacks.size());
  if (forgets) ForgetLightStacks();
  catalog_->ChangeSource();
  file_ = std::move(files_[0]);
  files_.pop_front();
  follower_ = std::move(next);
  process_count_ = 1;
  for (auto& [id, process] : std::exchange(running_, {})) {
    // The file begins with all that is live.
    for (auto& [stack, amounts] : process.stacks) amounts.ForgetLive();
    process.total.ForgetLive();
    if (forgets && keeps_dumps_) inherited_[process.instance] = process.stacks;
    carried_[process.facts.pid()] = std::move(process);
  }
  TakeChunk();
  for (const auto& [pid, gone] : std::exchange(carried_, {})) inherited_.erase(gone.instance);
  if (!forgets) return;
  // The store counts in milliseconds, and both instances must not be there at once.
  for (auto& [id, process] : running_) Dump(process, 1'000'000);
}

void Tally::ForgetLightStacks() {
  // Few enough that deep stacks do not fill the new catalog.
  const size_t most_kept = most_stacks_ / 64;
  for (auto& [id, process] : running_) Dump(process, model().duration_ns);
  inherited_.clear();
  const std::shared_ptr<const StackCatalog> old =
      std::exchange(catalog_, std::make_shared<StackCatalog>());
  for (auto& [id, process] : running_) {
    const StackAmounts stacks = std::exchange(process.stacks, {});
    std::vector<std::pair<double, capture::StackId>> shares;
    for (const auto& [stack, amounts] : stacks)
      shares.emplace_back(LargestShare(amounts, process.total), stack);
    std::ranges::sort(shares, std::greater());
    for (size_t rank = 0; rank < shares.size(); ++rank) {
      const capture::StackId stack = shares[rank].second;
      const bool is_kept =
          rank * running_.size() < most_kept || stacks.at(stack).heap.live_blocks >= 0.5;
      process.stacks[is_kept ? catalog_->Enter(old->model(), stack) : catalog_->Overflow()] +=
          stacks.at(stack);
    }
    arc4random_buf(&process.instance, sizeof process.instance);
    process.start_unix_ns = old->model().start.unix_time_ns() + old->model().duration_ns;
    process.dumps = 0;
  }
}

void Tally::EnterNewProcesses() {
  const capture::Model& file = follower_->model();
  for (; process_count_ < file.processes.size(); ++process_count_) {
    const ProcessId id{process_count_};
    ProcessTally& process = running_[id];
    if (auto earlier = carried_.extract(file.processes[id].facts.pid())) {
      process = std::move(earlier.mapped());
    } else {
      arc4random_buf(&process.instance, sizeof process.instance);
      process.start_unix_ns = file.start.unix_time_ns() + file.processes[id].facts.start_ns();
    }
  }
}

void Tally::TakeChunk() {
  const capture::Model& chunk = follower_->model();
  catalog_->Follow(chunk);
  EnterNewProcesses();
  const auto add = [&](capture::CellId id, Amounts change) {
    const capture::Cell& cell = chunk.cells[id];
    const auto process = running_.find(cell.process);
    const bool is_replaced = cell.heap == capture::HeapId::kReplaced;
    if (process == running_.end() || (cell.heap != capture::HeapId::kMalloc && !is_replaced))
      return;
    if (is_replaced)
      change = {.replaced = change.heap.live, .replaced_blocks = change.heap.live_blocks};
    process->second.stacks[catalog_->Enter(chunk, cell.stack)] += change;
    process->second.total += change;
  };
  chunk.ForEachTick([&](const capture::Tick& /*tick*/, auto changes) {
    for (const capture::Change& change : changes) add(change.cell, {change.counters});
  });
  chunk.ForEachSample([&](const capture::TimeSample& sample) {
    Amounts change{{}, chunk.TimesOf(sample).cpu.value};
    if (sample.is_of_lock()) {
      const LockAmount amount{sample.nanoseconds, capture::LockTime::Of(sample).waits};
      (sample.kind == capture::proto::Samples::LOCK_WAIT ? change.lock_wait : change.lock_blame) +=
          amount;
    }
    add(sample.cell, change);
  });
  for (auto entry = running_.begin(); entry != running_.end();) {
    ProcessTally& process = entry->second;
    process.facts = chunk.processes[entry->first].facts;
    const uint64_t end_ns = process.facts.end_ns();
    if (end_ns != 0 || !chunk.dumps.empty())
      Dump(process, end_ns != 0 ? end_ns : chunk.dumps.back().time_ns());
    if (end_ns != 0) inherited_.erase(process.instance);
    entry = end_ns != 0 ? running_.erase(entry) : std::next(entry);
  }
}

void Tally::Dump(ProcessTally& process, uint64_t time_ns) {
  if (!keeps_dumps_ || !analysis::HasAgent(process.facts)) return;
  ++process.dumps;
  dumps_.push_back({model().start.unix_time_ns() + time_ns, process, catalog_});
  const auto inherited = inherited_.find(process.instance);
  if (inherited == inherited_.end()) return;
  for (const auto& [stack, amounts] : inherited->second)
    dumps_.back().tally.stacks[stack] += -amounts;
}

void Tally::Finish() {
  CatchUp();
  for (auto& [id, process] : std::exchange(running_, {})) Dump(process, model().duration_ns);
}

}  // namespace dowse::fleet
