#include "collector/memory/leak_hints.h"

#include <algorithm>

namespace dowse::collector {

bool LeakHints::Take(const wire::LeakHintRecord& record, const Origin& origin) {
  const uint64_t now_ns = aggregator_.now_ns();
  if (record.hint == wire::LeakHint::kIgnoreBlock) {
    marks_[record.address] = now_ns;
  } else if (record.hint == wire::LeakHint::kDisable) {
    Disabled& thread = disabled_[origin.thread.owner.thread];
    if (thread.depth++ == 0) thread.spans.push_back({now_ns, UINT64_MAX});
  } else if (record.hint == wire::LeakHint::kEnable) {
    // Its pair may have come before a fork.
    Disabled& thread = disabled_[origin.thread.owner.thread];
    if (thread.depth != 0 && --thread.depth == 0) thread.spans.back().to_ns = now_ns;
  } else {
    return false;
  }
  if (++unsettled_ >= most_unsettled_) Settle();
  return true;
}

bool LeakHints::Disabled::Covers(uint64_t time_ns) const {
  const auto span = std::ranges::lower_bound(spans, time_ns, {}, &Span::to_ns);
  return span != spans.end() && span->from_ns <= time_ns;
}

bool LeakHints::IsMarked(uint64_t start, const Block& block) const {
  const uint64_t end = start + std::max<uint64_t>(block.size.bytes(), 1);
  for (auto mark = marks_.lower_bound(start); mark != marks_.end() && mark->first < end; ++mark) {
    if (mark->second >= block.born_ns) return true;
  }
  return false;
}

void LeakHints::Settle() {
  if (marks_.empty() && disabled_.empty()) return;
  absl::flat_hash_map<capture::CellId, const Disabled*> by_cell;
  for (const auto& [key, cell] : heap_.cells) {
    const auto thread = disabled_.find(std::get<capture::ThreadId>(key));
    if (thread != disabled_.end()) by_cell[cell] = &thread->second;
  }
  absl::btree_map<uint64_t, uint64_t> settled;
  size_t work = heap_.cells.size();
  heap_.blocks.ForEachRegion([&](uint64_t region, const auto& blocks) {
    work += blocks.size();
    for (const Block& block : blocks) {
      const auto thread = by_cell.find(block.cell);
      if ((thread != by_cell.end() && thread->second->Covers(block.born_ns)) ||
          IsMarked(region + block.offset, block))
        settled[region + block.offset] = block.born_ns;
    }
  });
  marks_ = std::move(settled);
  absl::erase_if(disabled_, [](const auto& entry) { return entry.second.depth == 0; });
  for (auto& [id, thread] : disabled_) thread.spans = {thread.spans.back()};
  unsettled_ = 0;
  most_unsettled_ = std::max(kFewestBetweenSettlings, work / 4);
}

std::vector<uint64_t> LeakHints::IgnoredBlocks() {
  Settle();
  std::vector<uint64_t> starts;
  starts.reserve(marks_.size());
  for (const auto& [start, time_ns] : marks_) starts.push_back(start);
  return starts;
}

void LeakHints::CarryOver(const NewIds& ids) {
  for (auto& [id, thread] : std::exchange(disabled_, {}))
    disabled_[ids.threads.Keep(id)] = std::move(thread);
}

}  // namespace dowse::collector
