#include "snapshot/holders/dominators.h"

#include <gtest/gtest.h>
#include <rapidcheck.h>

#include <functional>
#include <vector>

namespace dowse::snapshot {
namespace {

using Successors = std::vector<std::vector<uint32_t>>;

// From node zero, and never through `removed`.
std::vector<bool> ReachedWithout(const Successors& graph, uint32_t removed) {
  std::vector<bool> is_reached(graph.size());
  const std::function<void(uint32_t)> visit = [&](uint32_t node) {
    if (node == removed || is_reached[node]) return;
    is_reached[node] = true;
    for (const uint32_t next : graph[node]) visit(next);
  };
  visit(0);
  return is_reached;
}

// Gives the nodes by their numbers.
std::vector<uint32_t> SearchInto(SearchTree& tree, const Successors& graph) {
  std::vector<uint32_t> nodes;
  std::vector<uint32_t> numbers(graph.size(), UINT32_MAX);
  const std::function<void(uint32_t, uint32_t)> visit = [&](uint32_t node, uint32_t from) {
    if (numbers[node] != UINT32_MAX) return tree.cross_edges.push_back({numbers[node], from});
    numbers[node] = nodes.size();
    nodes.push_back(node);
    tree.parents.push_back(from);
    for (const uint32_t next : graph[node]) visit(next, numbers[node]);
  };
  visit(0, 0);
  return nodes;
}

TEST(Dominators, AreTheNearestNodesWhoseRemovalCutsOff) {
  EXPECT_TRUE(rc::check([] {
    const uint32_t count = *rc::gen::inRange<uint32_t>(2, 120);
    const auto below = [](uint32_t end) {
      return *rc::gen::resize(100, rc::gen::inRange<uint32_t>(0, end));
    };
    Successors graph(count);
    // Mostly long chains, so that the tree is deep.
    for (uint32_t node = 1; node < count; ++node)
      graph[below(4) != 0 ? node - 1 : below(node)].push_back(node);
    for (uint32_t left = below(count); left != 0; --left)
      graph[below(count)].push_back(below(count));
    SearchTree tree;
    const std::vector<uint32_t> nodes = SearchInto(tree, graph);
    const Column<uint32_t> dominators = DominatorsOf(tree);

    std::vector<uint32_t> expected(count);
    for (uint32_t removed = 1; removed < count; ++removed) {
      const std::vector<bool> is_reached = ReachedWithout(graph, nodes[removed]);
      for (uint32_t number = removed + 1; number < count; ++number) {
        if (!is_reached[nodes[number]]) expected[number] = removed;
      }
    }
    RC_ASSERT(std::vector(dominators.begin(), dominators.end()) == expected);
  }));
}

TEST(Dominators, OfALongListWhoseItemsAreAlsoInAnIndex) {
  constexpr uint32_t kLinks = 1'000'000;
  SearchTree tree;
  tree.parents.push_back(0);
  for (uint32_t link = 0; link < kLinks; ++link) {
    tree.parents.push_back(link != 0 ? 2 * link - 1 : 0);
    tree.parents.push_back(2 * link + 1);
    tree.cross_edges.push_back({2 * link + 2, 0});
  }
  const Column<uint32_t> dominators = DominatorsOf(tree);
  EXPECT_EQ(dominators[size_t{2} * kLinks], 0);
  EXPECT_EQ(dominators[size_t{2} * kLinks - 1], 2 * kLinks - 3);
}

}  // namespace
}  // namespace dowse::snapshot
