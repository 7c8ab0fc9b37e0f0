#include "patching/call_graph.h"

namespace dowse::patching {

const CallGraph::Edges& CallGraph::EdgesOf(uint64_t function) {
  const auto [entry, is_new] = edges_.try_emplace(function);
  Edges& edges = entry->second;
  const std::optional<Range> code = is_new ? module_.FunctionAt(function) : std::nullopt;
  if (!code) return edges;
  module_.ForEachInstruction(*code, [&](const arch::Instruction& instruction) {
    const auto other = module_.FunctionAt(instruction.target);
    if (!other || other->start == code->start) return;
    if (instruction.is_direct) {
      edges.callees.insert(other->start);
    } else if (other->start == instruction.target &&
               (instruction.is_relative || module_.has_fixed_address())) {
      edges.mentioned.insert(other->start);
    }
  });
  return edges;
}

Functions CallGraph::Follow(const Functions& roots, const Functions& ends, bool follows_mentions) {
  // An allocator has some hundreds. One that calls back into its program could lead to all of it.
  constexpr size_t kMostFunctions = 8192;
  Functions found = roots;
  std::vector<uint64_t> queue(roots.begin(), roots.end());
  const auto add = [&](const Functions& functions) {
    for (const uint64_t function : functions) {
      if (found.insert(function).second && !ends.contains(function)) queue.push_back(function);
    }
  };
  for (size_t next = 0; next < queue.size() && next < kMostFunctions; ++next) {
    const Edges& edges = EdgesOf(queue[next]);
    add(edges.callees);
    if (follows_mentions) add(edges.mentioned);
  }
  return found;
}

Functions CallGraph::CalledFrom(const Functions& roots, const Functions& ends) {
  return Follow(roots, ends, /*follows_mentions=*/false);
}

Functions CallGraph::ReachedFrom(const Functions& roots) {
  return Follow(roots, {}, /*follows_mentions=*/true);
}

}  // namespace dowse::patching
