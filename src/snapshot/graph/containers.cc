#include "snapshot/graph/containers.h"

#include <algorithm>
#include <bit>

namespace dowse::snapshot {

// In words from the first pointer:
//
//     tree        -1 colour   0 root     1 leftmost   2 rightmost   3 count
//     list         0 first    1 last     2 count
//     hash table   0 buckets  1 their count   2 first node   3 count   4 load factor
//     deque        0 map      1 its size      2 begin        6 end
//
// A deque's iterators each have a position, its chunk's start and end, and that chunk's map entry.
void Containers::Look(const Surroundings& words) {
  const uint32_t target = graph_.edges.back().target;
  const auto is_count = [this](uint64_t word) { return word - 1 < graph_.block_count; };
  const auto is_pointer = [](uint64_t word) {
    return word % 8 == 0 && word > kPageBytes && word < kHighestAddress;
  };
  const auto add = [&](Shape shape) {
    headers_.push_back({words.address, shape, graph_.node_count(),
                        static_cast<uint32_t>(graph_.edges.size() - 1)});
  };
  if (is_pointer(words[1])) {
    if (static_cast<uint32_t>(words[-1]) == 0 && is_pointer(words[2]) && is_count(words[3]))
      add(Shape::kTree);
    if (is_count(words[2])) add(Shape::kList);
  }
  if (words[1] < 2 || words[1] > UINT32_MAX || !graph_.Fits(target, 8 * words[1])) return;
  const auto load = std::bit_cast<float>(static_cast<uint32_t>(words[4]));
  if (load >= 0.01F && load <= 100 && (words[3] == 0 ? words[2] == 0 : is_count(words[3])))
    add(Shape::kHashTable);
  if (words[5] - words[0] <= words[9] - words[0] && words[9] - words[0] < 8 * words[1] &&
      words[2] - words[3] < words[4] - words[3] && words[6] - words[7] < words[8] - words[7])
    add(Shape::kDeque);
}

// Null unless that word points to a block's start.
const Edge* Containers::LinkAt(uint32_t block, uint32_t word) const {
  for (const Edge& edge : graph_.EdgesOf(block)) {
    if (edge.word >= word) return edge.word == word && edge.offset == 0 ? &edge : nullptr;
  }
  return nullptr;
}

bool Containers::Take(const Edge* link) {
  if (link == nullptr || graph_.marks[link->target].is_node) return false;
  graph_.marks[link->target].is_node = true;
  links_.push_back(link - graph_.edges.begin());
  return true;
}

// A node has a colour, its parent and its two children.
bool Containers::FollowTree(const Header& header) {
  const Edge& root = graph_.edges[header.edge];
  if (LinkAt(root.target, 1) != nullptr ||
      memory_.Word(graph_.blocks[root.target].start + 8) != header.address - 8U || !Take(&root))
    return false;
  for (size_t next = 0; next != links_.size();) {
    const uint32_t parent = graph_.edges[links_[next++]].target;
    for (const uint32_t word : {2, 3}) Take(LinkAt(parent, word));
  }
  // It may have been caught with a node half added.
  return links_.size() + 1 - memory_.Word(header.address + 24) <= 2;
}

// A node has the next and the previous one.
bool Containers::FollowList(const Header& header) {
  const Edge* link = &graph_.edges[header.edge];
  // Each node of a ring looks like its header.
  if (header.node < graph_.block_count && link->word == 0 &&
      (graph_.marks[header.node].is_node ||
       graph_.blocks[header.node].size() == graph_.blocks[link->target].size()))
    return false;
  if (memory_.Word(graph_.blocks[link->target].start + 8) != header.address) return false;
  const uint64_t count = memory_.Word(header.address + 16);
  while (links_.size() <= count && link != nullptr && link->target != header.node && Take(link))
    link = LinkAt(link->target, 0);
  return !links_.empty() && links_.size() + 1 - count <= 2 &&
         memory_.Word(graph_.blocks[graph_.edges[links_.back()].target].start) == header.address;
}

// All nodes are on one chain.
bool Containers::FollowHashTable(const Header& header) {
  const Edge* link = &graph_.edges[header.edge];
  const uint64_t count = memory_.Word(header.address + 24);
  if (!Take(link) || count == 0) return !links_.empty();
  if (header.edge + 1 == graph_.first_edges[header.node + 1] || link[1].word != link->word + 2U ||
      link[1].offset != 0)
    return false;
  for (++link; links_.size() <= count + 1 && Take(link);) link = LinkAt(link->target, 0);
  return links_.size() - count <= 2;
}

bool Containers::FollowDeque(const Header& header) {
  const auto word = [&](uint64_t index) { return memory_.Word(header.address + 8 * index); };
  if (memory_.Word(word(5)) != word(3) || memory_.Word(word(9)) != word(7) ||
      !Take(&graph_.edges[header.edge]))
    return false;
  const uint64_t first = word(5) - word(0);
  const uint64_t last = word(9) - word(0);
  graph_.ForEachEdge(graph_.edges[header.edge].target, [&](Edge& link, uint64_t entry) {
    if (entry < first || entry > last || !Take(&link)) return link.Weaken(Strength::kStale);
    const Range used{entry == first ? word(2) - word(3) : 0,
                     entry == last ? word(6) - word(7) : word(4) - word(3)};
    graph_.ForEachEdge(link.target, [&](Edge& edge, uint64_t place) {
      if (!used.Contains(place)) edge.Weaken(Strength::kStale);
      if (edge.strength() == Strength::kUnsure) edge.Set(edge.StrengthByOffset());
    });
  });
  return true;
}

// If it is a pointer in every node, it is no leftover.
void Containers::TrustLastWords() {
  const auto last_of = [this](uint32_t link) -> Edge* {
    const uint32_t node = graph_.edges[link].target;
    const std::span<Edge> edges = graph_.EdgesOf(node);
    return !edges.empty() && edges.back().strength() == Strength::kUnsure &&
                   edges.back().offset == 0
               ? &edges.back()
               : nullptr;
  };
  const std::span links(links_.begin() + std::min<size_t>(1, links_.size() - 1), links_.end());
  if (!std::ranges::all_of(links, last_of)) return;
  for (const uint32_t link : links) last_of(link)->Set(Strength::kOwning);
}

// The order of a container's nodes means nothing here, and following them in it takes a cache miss
// for each. So the links from `first` on are given their targets anew, in the order of addresses.
void Containers::Relink(size_t first) {
  Column<uint32_t> nodes;
  for (size_t i = first; i < links_.size(); ++i) nodes.push_back(graph_.edges[links_[i]].target);
  std::ranges::sort(nodes);
  links_.Truncate(first + 1);
  size_t used = first;
  const auto hang = [&](uint32_t node) {
    graph_.edges[links_[used++]].target = node;
    for (uint32_t edge = graph_.first_edges[node]; edge < graph_.first_edges[node + 1]; ++edge) {
      if (is_link_[edge]) links_.push_back(edge);
    }
  };
  // A leaf must not take the last free link too early.
  Column<uint32_t> leaves;
  for (const uint32_t node : nodes) {
    const auto edges = is_link_.begin() + graph_.first_edges[node];
    if (std::count(edges, edges + std::ssize(graph_.EdgesOf(node)), true) != 0) {
      hang(node);
    } else {
      leaves.push_back(node);
    }
    while (!leaves.empty() && used + 1 < links_.size()) hang(leaves.Pop());
  }
  if (!leaves.empty()) hang(leaves.Pop());
}

void Containers::Accept(const Header& header) {
  constexpr size_t kWorthRelinking = 1024;
  const bool has_buckets = header.shape == Shape::kHashTable;
  for (const uint32_t link : links_) is_link_[link] = true;
  if (header.shape != Shape::kDeque && links_.size() > kWorthRelinking) Relink(has_buckets ? 1 : 0);
  for (size_t i = 0; i < links_.size(); ++i) {
    const uint32_t block = graph_.edges[links_[i]].target;
    graph_.marks[block].is_inner = i > (has_buckets ? 1 : 0);
    graph_.kinds[block] =
        has_buckets && i == 0 ? kinds_.back() : kinds_.at(static_cast<size_t>(header.shape));
  }
  if (has_buckets && links_.size() > 1) joined_.push_back(links_[1]);
  if (header.shape != Shape::kDeque) TrustLastWords();
}

void Containers::Check() {
  std::ranges::transform(std::array{"std::map/set node?", "std::list node?",
                                    "std::unordered_map/set node?", "std::deque?", "hash buckets?"},
                         kinds_.begin(), [this](const char* name) {
                           return graph_.AddKind({name, true});
                         });
  is_link_.resize(graph_.edges.size());
  // Look-alikes could otherwise lead along the same nodes again and again.
  int64_t steps_left = int64_t{4} * graph_.block_count;
  constexpr std::array kFollowers{&Containers::FollowTree, &Containers::FollowList,
                                  &Containers::FollowHashTable, &Containers::FollowDeque};
  for (const bool is_doubtful : {false, true}) {
    for (const Header& header : headers_) {
      if (steps_left < 0 ||
          (header.shape == Shape::kList && graph_.edges[header.edge].word == 0) != is_doubtful)
        continue;
      links_.Truncate(0);
      if ((this->*kFollowers.at(static_cast<size_t>(header.shape)))(header)) {
        Accept(header);
        continue;
      }
      for (const uint32_t link : links_) graph_.marks[graph_.edges[link].target].is_node = false;
      steps_left -= static_cast<int64_t>(links_.size());
    }
  }
  headers_ = {};
  links_ = {};
}

std::vector<uint32_t> Containers::Apply() {
  for (size_t index = 0; index < graph_.edges.size(); ++index) {
    Edge& edge = graph_.edges[index];
    if (is_link_[index] && edge.strength() != Strength::kStale) {
      edge.Set(Strength::kOwning);
    } else if (graph_.marks[edge.target].is_node) {
      edge.Weaken(Strength::kBorrowed);
    }
  }
  is_link_ = {};
  std::ranges::sort(joined_);
  return std::move(joined_);
}

}  // namespace dowse::snapshot
