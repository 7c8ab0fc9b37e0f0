// Puts a thread's interpreted frames among its native ones.
//
// Each native call of the evaluator runs a group of frames, which begins with an entry. Calls and
// groups are paired from the leaf, since either stack may lack its root:
//
//     native        main  evaluator            sort  evaluator
//     interpreted                   <module> f                 key
#pragma once

#include <absl/container/flat_hash_map.h>

#include <cstdint>
#include <utility>
#include <vector>

#include "collector/interpreter/evaluators.h"
#include "collector/output/renumbering.h"
#include "collector/stacks/stack_builder.h"

namespace dowse::collector {

// A stack of interpreted frames alone. Zero is the empty one.
enum class InterpretedStackId : uint32_t {};

class StackWeaver {
 public:
  struct Call {
    InterpretedStackId caller{};
    capture::FrameId frame{};  // Zero if only `is_entry` matters.
    bool is_entry = false;
  };
  using Calls = Table<InterpretedStackId, Call>;

  StackWeaver(const capture::StackTree& tree, const ModuleTable& modules, StackBuilder builder)
      : tree_(tree), evaluators_(tree, modules), builder_(std::move(builder)) {}

  InterpretedStackId Extend(const Call& call);
  capture::StackId Weave(capture::StackId native, InterpretedStackId interpreted);
  bool HasEvaluator(capture::StackId native);

  // For a new file. Forgets everything, and returns what the ids meant.
  Calls StartOver();

  uint64_t held_bytes() const;

 private:
  capture::StackId WeaveAnew(capture::StackId native, InterpretedStackId interpreted);
  void ListNative(capture::StackId native);

  const capture::StackTree& tree_;
  Evaluators evaluators_;
  StackBuilder builder_;
  Calls calls_;
  absl::flat_hash_map<uint64_t, InterpretedStackId> ids_;
  absl::flat_hash_map<std::pair<capture::StackId, InterpretedStackId>, capture::StackId> woven_;
  std::vector<capture::FrameId>
      native_;  // These two are innermost first, and kept for their memory.
  std::vector<capture::FrameId> frames_;
};

}  // namespace dowse::collector
