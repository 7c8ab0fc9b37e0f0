// The page's tree of calls, in which an inlined call is a node like any other.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <cstdint>
#include <string>
#include <tuple>
#include <vector>

#include "analysis/stacks/function_numbers.h"
#include "viewer/columns.h"

namespace dowse::viewer {

class CallNodes {
 public:
  CallNodes(const capture::Model& model, const analysis::Sites& sites);

  uint32_t Whole(capture::StackId stack);

  // Only the calls from the site inwards, under a root that says so.
  uint32_t Pruned(capture::StackId stack);

  size_t size() const { return nodes_.size(); }

  // Returns the files.
  std::vector<std::string> Write(Columns& columns) const;

 private:
  enum class Role : uint8_t { kOwn, kPlumbing, kMarker };

  struct Node {
    uint32_t parent;
    uint32_t location;
    Role role;
    uint32_t wait_site = 0;  // For the mark of a wait.
  };
  struct Location {
    uint32_t function;  // One more than its number. Zero is the marker of pruned stacks.
    uint32_t name;      // As a site, which for code without symbols has the exact address.
    uint32_t file;
    uint32_t line;
  };

  uint32_t Extend(uint32_t parent, capture::StackId stack);
  const std::vector<uint32_t>& LocationsOf(capture::StackId stack);

  const capture::Model& model_;
  const analysis::Sites& sites_;
  analysis::FunctionNumbers functions_{model_};
  Table<capture::StackId, uint32_t> by_stack_{model_.stacks.size()};
  Table<capture::FrameId, std::vector<uint32_t>> by_frame_{model_.frames.size()};
  absl::flat_hash_map<std::pair<uint32_t, capture::FrameId>, uint32_t> pruned_;
  absl::flat_hash_map<std::string, uint32_t> names_;
  absl::flat_hash_map<std::string, uint32_t> files_;
  absl::flat_hash_map<std::tuple<uint32_t, uint32_t, uint32_t, uint32_t>, uint32_t>
      location_numbers_;
  std::vector<Location> locations_;
  std::vector<Node> nodes_;
  std::vector<capture::StackId> chain_;
};

}  // namespace dowse::viewer
