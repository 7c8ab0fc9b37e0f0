// Which of a module's functions lead to which. A function is named by its start.
#pragma once

#include <absl/container/node_hash_map.h>

#include <cstdint>
#include <set>
#include <vector>

#include "patching/module.h"

namespace dowse::patching {

using Functions = std::set<uint64_t>;

class CallGraph {
 public:
  explicit CallGraph(Module& module) : module_(module) {}

  // Those that it calls or jumps to directly.
  const Functions& CalleesOf(uint64_t function) { return EdgesOf(function).callees; }

  // The roots and all that they lead to by direct calls, without going on from any of `ends`.
  Functions CalledFrom(const Functions& roots, const Functions& ends);

  // Also follows the addresses that they take, as of a thread's destructor.
  Functions ReachedFrom(const Functions& roots);

 private:
  struct Edges {
    Functions callees;
    Functions mentioned;
  };

  const Edges& EdgesOf(uint64_t function);
  Functions Follow(const Functions& roots, const Functions& ends, bool follows_mentions);

  Module& module_;
  absl::node_hash_map<uint64_t, Edges> edges_;
};

}  // namespace dowse::patching
