#include "fleet/tally.h"

#include <cstdlib>

#include "analysis/scope.h"

namespace dowse::fleet {

using capture::ProcessId;

bool ProcessTally::HasHeap(const capture::Model& model) const {
  return analysis::SeesMalloc(model.start, facts) || total.heap.allocations.value > 0;
}

void Tally::CatchUp() {
  for (;;) {
    while (follower_ != nullptr && follower_->ReadChunk()) TakeChunk();
    if (files_.empty() ||
        (follower_ != nullptr && model()->integrity == capture::Integrity::kUnfinished))
      return;
    // Until a file has its first update, it cannot name the stacks of the last.
    auto next = std::make_unique<capture::CaptureFollower>(UniqueFd(dup(files_[0].get())),
                                                           capture::Detail::kEveryTick);
    if (!next->ReadChunk() || !next->ReadChunk()) return;
    files_.pop_front();
    follower_ = std::move(next);
    process_count_ = 1;
    for (auto& [id, process] : std::exchange(running_, {})) {
      // The file begins with all that is live.
      for (auto& [stack, amounts] : process.stacks) amounts.ForgetLive();
      process.total.ForgetLive();
      carried_[process.facts.pid()] = std::move(process);
    }
    TakeChunk();
    carried_.clear();
  }
}

void Tally::EnterNewProcesses() {
  for (; process_count_ < model()->processes.size(); ++process_count_) {
    const ProcessId id{process_count_};
    ProcessTally& process = running_[id];
    if (auto earlier = carried_.extract(model()->processes[id].facts.pid())) {
      process = std::move(earlier.mapped());
    } else {
      arc4random_buf(&process.instance, sizeof process.instance);
      process.start_unix_ns =
          model()->start.unix_time_ns() + model()->processes[id].facts.start_ns();
    }
  }
}

void Tally::TakeChunk() {
  const capture::Model& chunk = *model();
  EnterNewProcesses();
  const auto add = [&](capture::CellId id, const Amounts& change) {
    const capture::Cell& cell = chunk.cells[id];
    const auto process = running_.find(cell.process);
    if (process == running_.end() || cell.heap != capture::HeapId::kMalloc) return;
    process->second.stacks[cell.stack] += change;
    process->second.total += change;
  };
  for (const capture::Change& change : chunk.changes) add(change.cell, {change.counters});
  for (const capture::TimeSample& sample : chunk.samples)
    add(sample.cell, {{}, chunk.TimesOf(sample).cpu.value});
  for (auto entry = running_.begin(); entry != running_.end();) {
    ProcessTally& process = entry->second;
    process.facts = chunk.processes[entry->first].facts;
    const uint64_t end_ns = process.facts.end_ns();
    if (end_ns != 0 || !chunk.dumps.empty())
      Dump(process, end_ns != 0 ? end_ns : chunk.dumps.back().time_ns());
    entry = end_ns != 0 ? running_.erase(entry) : std::next(entry);
  }
}

void Tally::Dump(ProcessTally& process, uint64_t time_ns) {
  if (!keeps_dumps_ || !analysis::HasAgent(process.facts)) return;
  ++process.dumps;
  dumps_.push_back({model()->start.unix_time_ns() + time_ns, process});
}

void Tally::Finish() {
  CatchUp();
  for (auto& [id, process] : std::exchange(running_, {})) Dump(process, model()->duration_ns);
}

}  // namespace dowse::fleet
