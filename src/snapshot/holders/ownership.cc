// Owning edges always count. The others are admitted in waves, the strongest first, and only if
// their targets have not been reached by then.
#include "snapshot/holders/ownership.h"

#include <absl/container/flat_hash_map.h>

#include <array>

#include "snapshot/image/reader.h"

namespace dowse::snapshot {
namespace {

// A pointer is passed down from frame to frame, and stays the outermost's.
void KeepOneEdgePerThread(Graph& graph) {
  absl::flat_hash_map<uint32_t, Edge*> best;
  const Thread* thread = nullptr;
  for (uint32_t node = graph.block_count; node < graph.node_count(); ++node) {
    const Root& root = graph.roots[node - graph.block_count];
    if (root.place != Root::Place::kStack) continue;
    if (std::exchange(thread, root.thread) != root.thread) best.clear();
    for (Edge& edge : graph.EdgesOf(node)) {
      Edge*& kept = best[edge.target];
      Edge* other =
          kept == nullptr || edge.level < kept->level ? std::exchange(kept, &edge) : &edge;
      if (other != nullptr) other->Set(Strength::kNone);
    }
  }
}

// A std::shared_ptr's count says how many of the doubtful pointers to it are owners.
void TrustSharedCounts(const Image& image, Graph& graph) {
  const auto is_to_count = [&](const Edge& edge) {
    return edge.offset == 0 && edge.strength() < Strength::kBorrowed &&
           graph.kind_table[graph.kinds[edge.target]].is_shared_count;
  };
  if (std::ranges::none_of(graph.kind_table, &Kind::is_shared_count)) return;
  Column<uint32_t> found;
  for (const Edge& edge : graph.edges) {
    if (is_to_count(edge)) found.push_back(&edge - graph.edges.begin());
  }
  std::ranges::sort(found, {}, [&](uint32_t index) {
    return std::tuple(+graph.edges[index].target, +graph.edges[index].level, index);
  });
  Reader memory = Reader::Random(image);
  for (size_t i = 1, first = 0; i < found.size(); ++i) {
    Edge& edge = graph.edges[found[i]];
    if (edge.target != graph.edges[found[first]].target) first = i;
    if (i == first || edge.strength() == Strength::kOwning ||
        i - first >= memory.HalfWord(graph.blocks[edge.target].start + 8))
      continue;
    edge.Set(Strength::kOwning);
    graph.edges[found[first]].Set(Strength::kOwning);
  }
}

class Waves {
 public:
  explicit Waves(Graph& graph) : graph_(graph), states_(graph.block_count) {}

  void Run(bool is_whole) {
    for (uint32_t node = graph_.block_count; node < graph_.node_count(); ++node) Spread(node);
    AdmitUpTo(Strength::kBorrowed);

    reached_ = State::kDead;
    Column<uint32_t> heads;
    for (Column<uint32_t>& stale = waiting_.at(static_cast<size_t>(Strength::kStale));
         !stale.empty(); AdmitUpTo(Strength::kBorrowed)) {
      for (uint32_t& entry : stale) {
        graph_.edges[entry].Set(Strength::kNone);
        entry = graph_.edges[entry].target;
      }
      Reach(std::exchange(stale, {}), heads);
    }
    AddRoot("[probably lost]", heads);
    ReachTheRest(heads);
    AddRoot(is_whole ? "[lost]" : "[not reached]", heads);
  }

 private:
  enum class State : uint8_t { kUnreached, kTried, kLive, kDead };

  // All that hangs from it by owning edges is reached.
  void Spread(uint32_t first) {
    for (stack_.push_back(first); !stack_.empty();) {
      for (Edge& edge : graph_.EdgesOf(stack_.Pop())) {
        State& state = states_[edge.target];
        const bool is_reached = state >= State::kLive;
        if (edge.strength() == Strength::kNone) continue;
        if (edge.strength() != Strength::kOwning && !is_reached) {
          waiting_.at(edge.level).push_back(&edge - graph_.edges.begin());
        } else if (!is_reached) {
          state = reached_;
          stack_.push_back(edge.target);
        } else if (edge.strength() != Strength::kOwning || state != reached_) {
          edge.Set(Strength::kNone);
        }
      }
    }
  }

  void Try(uint32_t first) {
    states_[first] = State::kTried;
    for (stack_.push_back(first); !stack_.empty();) {
      for (const Edge& edge : graph_.EdgesOf(stack_.Pop())) {
        if (edge.strength() != Strength::kOwning || states_[edge.target] != State::kUnreached)
          continue;
        states_[edge.target] = State::kTried;
        stack_.push_back(edge.target);
      }
    }
  }

  // Reaches the candidates, and adds those to `heads` that no other of them leads to. One that
  // starts a spread was reached by no earlier one, and in the reverse order by no later one either.
  void Reach(Column<uint32_t> candidates, Column<uint32_t>& heads) {
    size_t starters = 0;
    for (const uint32_t block : candidates) {
      if (states_[block] == State::kUnreached) Try(candidates[starters++] = block);
    }
    for (candidates.Truncate(starters); !candidates.empty();) {
      const uint32_t block = candidates.Pop();
      if (states_[block] != State::kTried) continue;
      heads.push_back(block);
      states_[block] = reached_;
      Spread(block);
    }
  }

  void AdmitUpTo(Strength weakest) {
    Column<uint32_t> heads;
    for (size_t level = 1; level <= static_cast<size_t>(weakest); ++level) {
      if (waiting_.at(level).empty()) continue;
      const Column<uint32_t> wave = std::exchange(waiting_.at(level), {});
      Column<uint32_t> targets(wave.size());
      std::ranges::transform(wave, targets.begin(),
                             [this](uint32_t index) { return +graph_.edges[index].target; });
      Reach(std::move(targets), heads);
      for (const uint32_t block : heads) is_head_[block] = true;
      for (const uint32_t index : wave)
        graph_.edges[index].Set(is_head_[graph_.edges[index].target] ? Strength::kOwning
                                                                     : Strength::kNone);
      while (!heads.empty()) is_head_[heads.Pop()] = false;
      level = 0;
    }
  }

  // First from those that nothing at all points to. What is left then is cycles.
  void ReachTheRest(Column<uint32_t>& heads) {
    std::vector<bool> is_pointed_to(graph_.block_count);
    for (uint32_t block = 0; block < graph_.block_count; ++block) {
      if (states_[block] != State::kUnreached) continue;
      for (const Edge& edge : graph_.EdgesOf(block)) is_pointed_to[edge.target] = true;
    }
    for (const bool takes_all : {false, true}) {
      Column<uint32_t> candidates;
      for (uint32_t block = 0; block < graph_.block_count; ++block) {
        if (states_[block] == State::kUnreached && (takes_all || !is_pointed_to[block]))
          candidates.push_back(block);
      }
      Reach(std::move(candidates), heads);
      AdmitUpTo(Strength::kStale);
    }
  }

  void AddRoot(const char* name, Column<uint32_t>& heads) {
    graph_.roots.push_back({name});
    while (!heads.empty()) graph_.edges.push_back({heads.Pop()});
    graph_.first_edges.push_back(graph_.edges.size());
  }

  Graph& graph_;
  Column<State> states_;
  State reached_ = State::kLive;
  std::vector<bool> is_head_ = std::vector<bool>(graph_.block_count);
  Column<uint32_t> stack_;
  std::array<Column<uint32_t>, 7> waiting_;  // Edges, by their strength.
};

}  // namespace

void ChooseEdges(const Image& image, bool is_whole, Graph& graph) {
  KeepOneEdgePerThread(graph);
  TrustSharedCounts(image, graph);
  Waves(graph).Run(is_whole);
}

}  // namespace dowse::snapshot
