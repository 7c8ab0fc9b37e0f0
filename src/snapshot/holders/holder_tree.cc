#include "snapshot/holders/holder_tree.h"

#include <absl/container/flat_hash_map.h>
#include <absl/strings/str_join.h>

#include <bit>
#include <map>

#include "base/units.h"
#include "snapshot/holders/dominators.h"

namespace dowse::snapshot {
namespace {

using Sort = HolderTree::Label::Sort;

constexpr uint64_t kLargestNamedExactly = 1024;
constexpr uint32_t kDeepestBranch = 48;
constexpr uint32_t kDeepestWhenFull = 4;
constexpr size_t kMostBranches = 500'000;

class HolderFinder {
 public:
  explicit HolderFinder(Graph& graph) : graph_(graph) {}

  HolderTree Find(std::span<const uint64_t> probes) {
    std::vector<uint32_t> probed;
    for (const uint64_t address : probes) {
      const Range* after = std::ranges::upper_bound(graph_.blocks, address, {}, &Range::start);
      probed.push_back(after != graph_.blocks.begin() && after[-1].Contains(address)
                           ? after - 1 - graph_.blocks.begin()
                           : UINT32_MAX);
    }
    KeepOnlySizes();
    Search(probed);
    dominators_ = DominatorsOf(search_);
    branches_ = Column<uint32_t>(nodes_.size());
    NameShared();
    for (uint32_t number = 1; number < nodes_.size(); ++number) Place(number);
    for (const uint32_t number : probed) tree_.probed.push_back(branches_[number]);
    return std::move(tree_);
  }

 private:
  // Up to three labels, the most telling first, and whether there are more. Each has its rank above
  // it.
  using Owners = std::array<uint32_t, 4>;
  static constexpr unsigned kRankShift = 28;
  static constexpr uint32_t kNamedRank = 8;

  void KeepOnlySizes() {
    for (const Range& block : graph_.blocks) {
      if (block.size() >= UINT32_MAX) huge_sizes_[sizes_.size()] = block.size();
      sizes_.push_back(std::min<uint64_t>(block.size(), UINT32_MAX));
    }
    graph_.blocks = {};
  }
  uint64_t SizeOf(uint32_t block) const {
    return sizes_[block] != UINT32_MAX ? sizes_[block] : huge_sizes_.at(block);
  }

  // It uses the edges up: each node's first moves on as the search does, and its last is marked.
  // `probed` turn from blocks into their numbers.
  void Search(std::vector<uint32_t>& probed) {
    constexpr uint32_t kDone = UINT32_MAX;
    Column<uint32_t>& next_edges = graph_.first_edges;
    const uint32_t count = graph_.node_count();
    for (uint32_t node = 0; node < count; ++node) {
      const std::span<Edge> edges = graph_.EdgesOf(node);
      for (Edge& edge : edges) edge.offset = &edge == &edges.back() ? 1 : 0;
      if (edges.empty()) next_edges[node] = kDone;
    }
    Column<uint32_t> numbers(count);
    const auto enter = [&](uint32_t node, uint32_t parent, uint16_t field) {
      nodes_.push_back(node);
      search_.parents.push_back(parent);
      fields_.push_back(field);
      return static_cast<uint32_t>(nodes_.size() - 1);
    };
    enter(0, 0, 0);
    for (uint32_t root = graph_.block_count; root < count; ++root) {
      for (uint32_t at = enter(root, 0, 0); at != 0;) {
        uint32_t& next = next_edges[nodes_[at]];
        if (next == kDone) {
          at = search_.parents[at];
          continue;
        }
        const Edge edge = graph_.edges[next];
        next = edge.offset != 0 ? kDone : next + 1;
        if (edge.strength() != Strength::kOwning) continue;
        uint32_t& number = numbers[edge.target];
        if (number == 0) {
          at = number = enter(edge.target, at, edge.word);
        } else if (search_.parents[number] != at && search_.parents[at] != number) {
          search_.cross_edges.push_back({number, at, static_cast<uint16_t>(edge.word)});
        }
      }
    }
    for (uint32_t& block : probed) block = block != UINT32_MAX ? numbers[block] : 0;
    graph_.edges = {};
    graph_.first_edges = {};
  }

  uint32_t LabelFor(HolderTree::Label label) {
    const auto [entry, is_new] = label_ids_.try_emplace(
        {label.name, label.sort, label.library, label.tid}, tree_.labels.size());
    if (is_new) tree_.labels.push_back(std::move(label));
    return entry->second;
  }

  uint32_t LabelOfRoot(uint32_t node) {
    const Root& root = graph_.roots[node - graph_.block_count];
    return LabelFor({root.name, Sort::kRoot, root.module != nullptr ? root.module->path() : "",
                     root.thread != nullptr ? root.thread->tid : 0});
  }

  uint32_t LabelOfBlock(uint32_t block) {
    const KindId kind = graph_.kinds[block];
    const uint64_t size = SizeOf(block);
    const bool is_small = size <= kLargestNamedExactly;
    uint32_t& label =
        kind != 0
            ? labels_by_kind_[kind]
            : labels_by_size_[is_small ? size : kLargestNamedExactly + std::bit_width(size - 1)];
    if (label != 0) return label;
    if (kind != 0) return label = LabelFor({graph_.kind_table[kind].name});
    const auto most = static_cast<double>(std::bit_ceil(size));
    return label = LabelFor({is_small ? fmt::format("{}-byte block", size)
                                      : fmt::format("block of up to {}", FormatBytes(most))});
  }

  // A root's field has the variable's name in front.
  uint32_t LabelOfField(uint16_t field, uint32_t branch) {
    const HolderTree::Label& above = tree_.labels[tree_.branches[branch].label];
    const auto [entry, is_new] =
        labels_by_field_.try_emplace({field, above.sort == Sort::kRoot ? branch : 0});
    const std::string variable =
        is_new && above.sort == Sort::kRoot ? above.name.substr(0, above.name.find(" (")) : "";
    if (is_new) entry->second = LabelFor({variable + graph_.field_names[field], Sort::kField});
    return entry->second;
  }

  uint32_t Child(uint32_t parent, uint32_t label) {
    const auto [entry, is_new] = children_.try_emplace({parent, label}, tree_.branches.size());
    if (is_new) tree_.branches.push_back({parent, label});
    return entry->second;
  }

  // Gives each shared node at the top the branch that names its owners. Until a node is placed,
  // `branches_` has the number of the highest block that it hangs from.
  void NameShared() {
    for (uint32_t number = 1; number < nodes_.size(); ++number) {
      const uint32_t dominator = dominators_[number];
      branches_[number] = dominator == 0 || IsRoot(dominator) ? number : branches_[dominator];
    }
    absl::flat_hash_map<Owners, uint32_t> ids;
    std::vector<Owners> sets;
    absl::flat_hash_map<uint32_t, uint32_t> set_of;  // By number.
    const auto owners_of = [&](uint32_t from, uint16_t field) -> Owners {
      if (IsRoot(from)) return {OwnerFor(from, field, 2)};
      const uint32_t top = branches_[from];
      if (const uint32_t root = dominators_[top]; root != 0)
        return {OwnerFor(root, FieldBetween(root, top).value_or(0), from == top ? 1 : 0)};
      const auto known = set_of.find(top);
      return known != set_of.end() ? sets[known->second] : Owners{};
    };
    const CrossEdge* edge = search_.cross_edges.begin();
    for (uint32_t number = 1; number < nodes_.size(); ++number) {
      if (dominators_[number] != 0 || IsRoot(number)) continue;
      Owners owners = owners_of(search_.parents[number], fields_[number]);
      for (; edge != search_.cross_edges.end() && edge->to <= number; ++edge) {
        if (edge->to == number && branches_[edge->from] != number)
          Merge(owners_of(edge->from, edge->field), owners);
      }
      const auto [entry, is_new] = ids.try_emplace(owners, sets.size());
      if (is_new) sets.push_back(owners);
      set_of[number] = entry->second;
      shared_.push_back(entry->second);
    }
    std::vector<uint32_t> by_set(sets.size());
    for (uint32_t& set : shared_) {
      if (by_set[set] == 0) by_set[set] = Child(0, LabelFor({NameOf(sets[set]), Sort::kRoot}));
      set = by_set[set];
    }
  }

  bool IsRoot(uint32_t number) const { return nodes_[number] >= graph_.block_count; }

  // A variable of the program's own says most, and the more so the closer it is.
  uint32_t OwnerFor(uint32_t number, uint16_t field, uint32_t closeness) {
    const Root& root = graph_.roots[nodes_[number] - graph_.block_count];
    uint32_t& label = owner_labels_[{number, field}];
    if (label == 0)
      label = LabelFor(
          {root.name.substr(0, root.name.rfind(" (")) + graph_.field_names[field], Sort::kField});
    const bool is_programs = root.module != nullptr && root.module->is_executable;
    return ((root.address != 0 ? kNamedRank : 0) + (is_programs ? 4 : 0) + closeness)
               << kRankShift |
           label;
  }

  static void Merge(const Owners& more, Owners& owners) {
    owners[3] |= more[3];
    for (uint32_t label : std::span(more).first(3)) {
      for (uint32_t& owner : std::span(owners).first(3)) {
        if (label > owner) std::swap(label, owner);
        if (label == owner) label = 0;
      }
      if (label != 0) owners[3] = 1;
    }
  }

  std::string NameOf(const Owners& owners) const {
    std::vector<std::string> names;
    bool has_more = owners[3] != 0;
    for (const uint32_t owner : std::span(owners).first(3)) {
      const std::string& name = tree_.labels[owner % (1U << kRankShift)].name;
      const auto covers = [&](const std::string& other) {
        return other == name || other.starts_with(name + ".");
      };
      if (owner == 0 || std::ranges::any_of(names, covers)) continue;
      // An address is worth showing only for want of a name.
      if ((has_more && names.size() == 2) ||
          (name.find("+0x") != std::string::npos && owners[0] >> kRankShift >= kNamedRank)) {
        has_more = true;
      } else {
        names.push_back(name);
      }
    }
    std::ranges::sort(names);
    return fmt::format("[shared by {}{}]", absl::StrJoin(names, ", "),
                       has_more || names.size() == 1 ? " and others" : "");
  }

  // Where a step that repeats leads back to, as in a list or a tree. Containers may be nested
  // twice.
  uint32_t Extend(uint32_t from, uint32_t field, uint32_t type, bool is_container) {
    const auto [entry, is_new] = steps_.try_emplace({from, field, type});
    if (!is_new) return entry->second;
    if (tree_.branches[from].label == type && !is_container) return entry->second = from;
    std::vector<uint32_t> path;
    std::vector<uint32_t> repeats;
    for (uint32_t at = from; at != 0; at = tree_.branches[at].parent) {
      const uint32_t above = tree_.branches[tree_.branches[at].parent].label;
      if (tree_.branches[at].label == type &&
          above == (field != 0 ? field : tree_.branches[from].label))
        repeats.push_back(at);
      path.push_back(at);
    }
    if (repeats.size() > (is_container ? 1 : 0)) return entry->second = repeats[0];
    const uint32_t deepest =
        tree_.branches.size() < kMostBranches ? kDeepestBranch : kDeepestWhenFull;
    if (path.size() > deepest) {
      from = path[path.size() - deepest];
      field = LabelFor({"[further down]", Sort::kField});
    }
    return entry->second = Child(field != 0 ? Child(from, field) : from, type);
  }

  void Place(uint32_t number) {
    const uint32_t node = nodes_[number];
    if (node >= graph_.block_count) {
      branches_[number] = Child(0, LabelOfRoot(node));
      return;
    }
    const uint32_t type = LabelOfBlock(node);
    const uint32_t parent = search_.parents[number];
    const uint32_t dominator = dominators_[number];
    const uint32_t from = dominator != 0 ? branches_[dominator] : shared_[next_shared_++];
    const bool is_like_parent = tree_.branches[branches_[parent]].label == type;
    const bool is_container = graph_.kind_table[graph_.kinds[node]].is_container;
    // A list that is held at both ends has no node that dominates the next.
    if (is_like_parent &&
        (dominator == parent ? graph_.marks[node].is_inner : dominators_[parent] == dominator)) {
      branches_[number] = branches_[parent];
    } else if (const std::optional<uint16_t> field = FieldBetween(dominator, number)) {
      branches_[number] =
          Extend(from, *field != 0 ? LabelOfField(*field, from) : 0, type, is_container);
    } else {
      branches_[number] = Extend(from, dominator != 0 ? shared_label_ : 0, type, is_container);
    }
    HolderTree::Branch& branch = tree_.branches[branches_[number]];
    branch.bytes += FullSizeOf(SizeOf(node), graph_.marks[node].allocator);
    ++branch.blocks;
  }

  // Nothing if there is no edge.
  std::optional<uint16_t> FieldBetween(uint32_t from, uint32_t to) const {
    if (search_.parents[to] == from) return fields_[to];
    const auto [first, end] =
        std::equal_range(search_.cross_edges.begin(), search_.cross_edges.end(), CrossEdge{to},
                         [](CrossEdge one, CrossEdge other) { return one.to < other.to; });
    const CrossEdge* found =
        std::find_if(first, end, [from](CrossEdge edge) { return edge.from == from; });
    return found != end ? std::optional(found->field) : std::nullopt;
  }

  Graph& graph_;
  HolderTree tree_;
  Column<uint32_t> sizes_;
  std::map<uint32_t, uint64_t> huge_sizes_;

  // By the numbers of the search.
  SearchTree search_;
  Column<uint32_t> nodes_;
  Column<uint16_t> fields_;
  Column<uint32_t> dominators_;
  Column<uint32_t> branches_;

  Column<uint32_t> shared_;  // The branches of the shared nodes at the top, in their order.
  size_t next_shared_ = 0;
  std::map<std::tuple<std::string, Sort, std::string, pid_t>, uint32_t> label_ids_;
  std::vector<uint32_t> labels_by_kind_ = std::vector<uint32_t>(graph_.kind_table.size());
  std::vector<uint32_t> labels_by_size_ = std::vector<uint32_t>(kLargestNamedExactly + 65);
  absl::flat_hash_map<std::pair<uint16_t, uint32_t>, uint32_t> labels_by_field_;
  absl::flat_hash_map<std::pair<uint32_t, uint16_t>, uint32_t> owner_labels_;
  uint32_t shared_label_ = LabelFor({"[shared]", Sort::kField});
  absl::flat_hash_map<std::pair<uint32_t, uint32_t>, uint32_t> children_;
  absl::flat_hash_map<std::tuple<uint32_t, uint32_t, uint32_t>, uint32_t> steps_;
};

}  // namespace

const std::string& HolderTree::HolderOf(uint32_t branch) const {
  uint32_t below = 0;
  while (branches[branch].parent != 0) below = std::exchange(branch, branches[branch].parent);
  const Label& field = labels[branches[below].label];
  return field.sort == Sort::kField && !field.name.starts_with('[')
             ? field.name
             : labels[branches[branch].label].name;
}

HolderTree FindHolders(Graph& graph, std::span<const uint64_t> probes) {
  return HolderFinder(graph).Find(probes);
}

}  // namespace dowse::snapshot
