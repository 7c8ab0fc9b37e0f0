#include "snapshot/graph/scanner.h"

#include <algorithm>

#include "base/progress.h"

namespace dowse::snapshot {
namespace {

constexpr uint64_t kBatchBytes = 128 << 10;
constexpr uint64_t kAddressMask = kHighestAddress - 1;
constexpr uint64_t kMostEdges = UINT32_MAX - (1 << 20);

}  // namespace

void Scanner::ScanBlocks() {
  const Column<Range>& blocks = graph_.blocks;
  for (uint32_t first = 0, end = 0; first < graph_.block_count; first = end) {
    ReportProgress("reading the heap", first, graph_.block_count);
    // A gap of a whole page may be unmapped.
    while (end < graph_.block_count && blocks[end].end - blocks[first].start <= kBatchBytes &&
           (end == first || blocks[end].start - blocks[end - 1].end < kPageBytes))
      ++end;
    if (end != first) {
      ScanSmallBlocks(first, end);
      continue;
    }
    BeginBlock(end++);
    graph_.untouched_bytes += blocks[first].size() - ScanInParts(blocks[first], /*is_block=*/true);
    EndNode();
  }
}

void Scanner::ScanSmallBlocks(uint32_t first, uint32_t end) {
  Fetch({graph_.blocks[first].start, graph_.blocks[end - 1].end});
  for (uint32_t block = first; block < end; ++block) FindPointers(graph_.blocks[block]);
  LookUpPointers();
  for (uint32_t block = first; block < end; ++block) {
    BeginBlock(block);
    NoteFirstWords(block);
    AddEdgesBefore(source_.range.end);
    EndNode();
  }
}

void Scanner::ScanArea(const Area& area) {
  source_ = {area.range, area.floor, area.words.empty(),
             area.place == Root::Place::kStack && area.floor == Strength::kPassing};
  if (area.words.empty()) {
    ScanInParts(area.range, /*is_block=*/false);
  } else {
    source_.range = fetched_ = {0, 8 * area.words.size()};
    buffer_ = area.words;
    FindPointers(fetched_);
    LookUpPointers();
    AddEdgesBefore(fetched_.end);
  }
  EndNode();
}

// Returns how many bytes were filled.
uint64_t Scanner::ScanInParts(Range range, bool is_block) {
  uint64_t filled = 0;
  image_.ForEachFilledPart(range, [&](Range whole) {
    filled += whole.size();
    for (uint64_t start = whole.start; start < whole.end; start += kBatchBytes) {
      const Range part{start, std::min(whole.end, start + kBatchBytes)};
      Fetch({std::max(whole.start, part.start - 8 * Surroundings::kMostBefore),
             std::min(whole.end, part.end + 8 * Surroundings::kMostAfter)});
      if (is_block && start == range.start) NoteFirstWords(graph_.node_count());
      FindPointers(part);
      LookUpPointers();
      AddEdgesBefore(part.end);
    }
  });
  return filled;
}

void Scanner::Fetch(Range range) {
  fetched_ = range;
  const size_t words = range.size() / 8;
  if (buffer_.size() < words) buffer_.resize(words);
  if (!image_.Read(range.start, std::as_writable_bytes(std::span(buffer_).first(words))))
    graph_.unread_bytes += range.size();
}

std::span<const uint64_t> Scanner::WordsIn(Range range) const {
  const uint64_t start = std::max(range.start, fetched_.start);
  return {buffer_.data() + (start - fetched_.start) / 8,
          (std::min(range.end, fetched_.end) - start) / 8};
}

void Scanner::FindPointers(Range range) {
  for (const uint64_t& word : WordsIn(range)) {
    if (word > kPageBytes && index_.MayHold(word & kAddressMask)) {
      places_.push_back(fetched_.start + 8 * (&word - buffer_.data()));
      targets_.push_back(word & kAddressMask);
    }
  }
}

void Scanner::LookUpPointers() { index_.FindAll(targets_); }

void Scanner::BeginBlock(uint32_t block) {
  const Range range = graph_.blocks[block];
  source_ = {.range = range,
             .tail = range.start +
                     RoundUp(UsualRequestFor(range.size(), graph_.marks[block].allocator), 8)};
}

void Scanner::NoteFirstWords(uint32_t block) {
  const std::span<const uint64_t> words = WordsIn(source_.range);
  graph_.kinds[block] = classes_.KindOf(words);
  if (const size_t text = shapes_.NoteText(block, std::as_bytes(words)); text != 0)
    source_.text_end = source_.range.start + text;
}

void Scanner::AddEdgesBefore(uint64_t end) {
  constexpr size_t kAhead = 12;
  for (; next_place_ < places_.size() && places_[next_place_] < end; ++next_place_) {
    if (next_place_ + kAhead < targets_.size() &&
        targets_[next_place_ + kAhead] != inspect::kNoBlock) {
      __builtin_prefetch(&graph_.blocks[targets_[next_place_ + kAhead]]);
      __builtin_prefetch(&graph_.marks[targets_[next_place_ + kAhead]]);
    }
    const auto target = static_cast<uint32_t>(targets_[next_place_]);
    if (target != inspect::kNoBlock && target != graph_.node_count())
      AddEdge(places_[next_place_], target);
  }
  if (next_place_ < places_.size()) return;
  places_.clear();
  targets_.clear();
  next_place_ = 0;
}

void Scanner::AddEdge(uint64_t address, uint32_t target) {
  if (graph_.edges.size() > kMostEdges)
    throw std::length_error("the heap has over four billion pointers");
  if (source_.weakened.Contains(address) && graph_.edges.back().target == target) return;
  const uint64_t word = (address - source_.range.start) / 8;
  while (word - source_.last_word > Edge::kWordMask) {
    source_.last_word += Edge::kWordMask;
    graph_.edges.push_back({target, static_cast<uint32_t>(Strength::kNone),
                            static_cast<uint32_t>(source_.last_word & Edge::kWordMask)});
  }
  source_.last_word = word;
  const uint64_t value = buffer_[(address - fetched_.start) / 8];
  const Range block = graph_.blocks[target];
  const uint64_t offset = (value & kAddressMask) - block.start;
  Edge edge{target, 0, static_cast<uint32_t>(word & Edge::kWordMask),
            static_cast<uint32_t>(std::min<uint64_t>(offset, Edge::kFar))};
  edge.Set(std::max(edge.StrengthByOffset(), source_.floor));
  if (address >= source_.tail) edge.Weaken(Strength::kUnsure);
  if (source_.weakened.Contains(address)) edge.Weaken(source_.weakened_to);
  const std::span<const uint64_t> near = WordsIn(source_.range);
  const Surroundings words{
      near, static_cast<size_t>(&buffer_[(address - fetched_.start) / 8] - near.data()), address,
      source_.floor, source_.is_on_stack};
  if (Shapes::IsInShortString(words)) edge.Weaken(Strength::kStale);
  // malloc's own links, which stay in a block that was free, point to the last word of another.
  const bool is_chunk =
      offset + 8 == block.size() && graph_.marks[target].allocator == Allocator::kGlibc;
  if (is_chunk || value > kAddressMask || address + 8 > source_.text_end)
    edge.Weaken(Strength::kBorrowed);
  graph_.edges.push_back(edge);
  if (value != block.start || !source_.has_shapes ||
      (source_.weakened.Contains(address) && source_.weakened_to >= Strength::kBorrowed))
    return;
  if (const Shapes::Aftermath next = shapes_.Look(words); next.first != 0) {
    source_.weakened = {address + 8 * next.first, address + 8 * next.last + 8};
    source_.weakened_to = next.strength;
  }
}

void Scanner::EndNode() { graph_.first_edges.push_back(graph_.edges.size()); }

}  // namespace dowse::snapshot
