#include "snapshot/graph/shapes.h"

#include <algorithm>
#include <cstring>
#include <map>

namespace dowse::snapshot {
namespace {

constexpr uint8_t kVeryLong = 255;

uint8_t HashOfLength(uint64_t length) { return length % 251 + 1; }

}  // namespace

Shapes::Shapes(const Image& image, Graph& graph)
    : graph_(graph),
      containers_(image, graph),
      text_lengths_(graph.block_count),
      claimed_lengths_(graph.block_count) {}

size_t Shapes::NoteText(uint32_t block, std::span<const std::byte> bytes) {
  const auto* text = reinterpret_cast<const char*>(bytes.data());
  const size_t length = strnlen(text, bytes.size());
  if (length < bytes.size()) {
    text_lengths_[block] = HashOfLength(length);
  } else if (length < graph_.blocks[block].size()) {
    text_lengths_[block] = kVeryLong;
  }
  // A pointer has two zero bytes, but they may come after the last letter.
  constexpr size_t kLeastText = 16;
  const auto is_plain = [](char letter) { return letter >= ' ' && letter < 127; };
  return length >= kLeastText && std::all_of(text, text + kLeastText, is_plain) ? length : 0;
}

Shapes::Aftermath Shapes::Look(const Surroundings& words) {
  Edge& edge = graph_.edges.back();
  containers_.Look(words);
  if (const Strength next = LookForVector(words, edge); next != Strength::kOwning)
    return {1, 2, next};
  const uint64_t usable = graph_.blocks[edge.target].size();
  if (words[2] <= usable) LookForCounts(edge.target, words[1], words[2]);
  if (words[-1] <= usable) LookForCounts(edge.target, words[-1], words[1]);
  if (words[1] > UINT32_MAX) LookForCounts(edge.target, words[1] >> 32U, words[1] & UINT32_MAX);
  if (words[1] > words[2] || words[2] <= kShortString || !graph_.Fits(edge.target, words[2] + 1))
    return {};
  claimed_lengths_[edge.target] = HashOfLength(words[1]);
  return {3, 3, Strength::kUnsure};  // A long std::string never writes its last word.
}

// A start, an end and the end of the room.
Strength Shapes::LookForVector(const Surroundings& words, Edge& edge) {
  const uint64_t used = words[1] - words[0];
  const uint64_t room = words[2] - words[0];
  if (used > room || room == 0 || !graph_.Fits(edge.target, room)) return Strength::kOwning;
  // Without headers between blocks, these may also be two pointers to the next one.
  const bool is_certain = room != graph_.blocks[edge.target].size() ||
                          (used != 0 && used != room) ||
                          graph_.marks[edge.target].allocator == Allocator::kGlibc;
  limits_.push_back({edge.target, static_cast<uint32_t>(std::min<uint64_t>(used / 8, UINT32_MAX)),
                     is_certain || used != 0 ? Strength::kStale : Strength::kUnsure});
  edge.Set(words.is_on_stack ? Strength::kLocalOwner : std::min(edge.strength(), words.floor));
  return is_certain ? Strength::kStale : Strength::kBorrowed;
}

// A length and a capacity in either order, as in Rust and in much C.
void Shapes::LookForCounts(uint32_t block, uint64_t one, uint64_t other) {
  constexpr uint64_t kLeastCapacity = 4;
  const auto [length, capacity] = std::minmax(one, other);
  const uint64_t usable = graph_.blocks[block].size();
  if (capacity < kLeastCapacity || capacity > usable / 8 || length == capacity) return;
  const uint64_t element = usable / capacity / 8 * 8;
  if (graph_.Fits(block, capacity * element))
    limits_.push_back({block,
                       static_cast<uint32_t>(std::min<uint64_t>(length * element / 8, UINT32_MAX)),
                       Strength::kBorrowed});
}

// An old copy of a vector's three words may say less than the vector does.
void Shapes::ApplyLimits() {
  std::ranges::sort(limits_, {}, [](const Limit& limit) {
    return std::tuple(limit.block, limit.beyond == Strength::kBorrowed, UINT32_MAX - limit.words);
  });
  std::map<KindId, KindId> vector_of;
  uint32_t previous = UINT32_MAX;
  for (const Limit& limit : limits_) {
    if (std::exchange(previous, limit.block) == limit.block || graph_.marks[limit.block].is_node)
      continue;
    const bool is_vector = limit.beyond != Strength::kBorrowed;
    graph_.ForEachEdge(limit.block, [&](Edge& edge, uint64_t place) {
      if (place / 8 >= limit.words) {
        edge.Weaken(limit.beyond);
      } else if (edge.strength() == Strength::kUnsure) {
        edge.Set(edge.StrengthByOffset());
      }
    });
    if (!is_vector) continue;
    const KindId element = limit.words != 0 ? graph_.kinds[limit.block] : 0;
    KindId& kind = vector_of[element];
    if (kind == 0)
      kind = graph_.AddKind({element != 0
                                 ? fmt::format("std::vector<{}>?", graph_.kind_table[element].name)
                                 : "std::vector?",
                             true});
    graph_.kinds[limit.block] = kind;
  }
}

std::vector<uint32_t> Shapes::Settle() {
  const KindId string = graph_.AddKind({"std::string?"});
  for (uint32_t block = 0; block < graph_.block_count; ++block) {
    const uint8_t length = text_lengths_[block];
    if (claimed_lengths_[block] == 0 ||
        (length != claimed_lengths_[block] && length != kVeryLong) || graph_.kinds[block] != 0)
      continue;
    graph_.kinds[block] = string;
    for (Edge& edge : graph_.EdgesOf(block)) edge.Weaken(Strength::kBorrowed);
  }
  text_lengths_ = {};
  claimed_lengths_ = {};
  containers_.Check();
  ApplyLimits();
  limits_ = {};
  return containers_.Apply();
}

}  // namespace dowse::snapshot
