// The page's tree of calls, in which an inlined call is a node like any other. Each says what it is
// the same as, so the page need not compare names.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <cstdint>
#include <string>
#include <vector>

#include "analysis/stacks/function_numbers.h"
#include "analysis/summaries/matching.h"
#include "viewer/columns.h"

namespace dowse::viewer {

// It stays the same as a capture grows, and is part of the page's address.
uint64_t SiteIdOf(const analysis::Place& place);

class CallNodes {
 public:
  // What `sites` passes over is folded.
  CallNodes(const capture::Model& model, const analysis::Sites& sites,
            const analysis::Matching& matching);

  uint32_t Whole(capture::StackId stack);

  // Only the calls from `outermost` inwards, under a root that says so.
  uint32_t Pruned(capture::StackId stack, capture::StackId outermost);

  // Never zero, unless the stack is empty.
  uint32_t LocationOf(analysis::Call call);

  size_t size() const { return nodes_.size(); }

  // Returns the files.
  std::vector<std::string> Write(Columns& columns);

 private:
  struct Node {
    uint32_t parent;
    uint32_t location;
    bool is_folded = false;
  };
  struct Location {
    uint32_t function = 0;  // One more than its number. Zero is the marker of pruned stacks.
    uint32_t name = 0;      // As a site, which for code without symbols has the exact address.
    uint32_t file = 0;
    uint32_t line = 0;
    uint64_t site = 0;

    // For comparisons.
    uint64_t function_match = 0;
    uint64_t site_match = 0;
    uint32_t function_match_name = 0;
    uint32_t site_match_name = 0;
    bool was_rebuilt = false;
  };

  uint32_t Extend(uint32_t parent, capture::StackId stack);
  Json Functions(absl::flat_hash_map<std::string, uint32_t>& libraries);

  const capture::Model& model_;
  const analysis::Sites& sites_;
  const analysis::Matching& matching_;
  analysis::FunctionNumbers functions_{model_};
  Table<capture::StackId, uint32_t> by_stack_{model_.stacks.size()};
  std::vector<uint32_t> by_call_ = std::vector<uint32_t>(analysis::CallIndexCount(model_));
  absl::flat_hash_map<std::pair<uint32_t, capture::FrameId>, uint32_t> pruned_;
  absl::flat_hash_map<std::string, uint32_t> names_;
  absl::flat_hash_map<std::string, uint32_t> files_;
  absl::flat_hash_map<std::pair<uint32_t, uint64_t>, uint32_t> location_numbers_;
  std::vector<Location> locations_;
  std::vector<Node> nodes_;
  std::vector<capture::StackId> chain_;
};

}  // namespace dowse::viewer
