// Tells apart the functions of one name in one library, such as static ones, by their files.
//
// A capture has only the file of each line, and one function may have lines in several: a parser
// has its grammar's, and optimised code some of the calls that were inlined into it. So files count
// as one where the frames show that they share the function.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <cstdint>
#include <tuple>
#include <vector>

#include "capture/model.h"

namespace dowse::analysis {

class Namesakes {
 public:
  explicit Namesakes(const capture::Model& model);

  // Of the functions that share a name and a library's path, equal only for the same one.
  uint32_t Of(const capture::Frame& frame, uint32_t inline_depth);

 private:
  uint32_t PartOf(const capture::Frame& frame, const capture::Location& location);
  uint32_t Root(uint32_t part);
  void Join(uint32_t part, uint32_t other) { parents_[Root(part)] = Root(other); }
  void JoinBySharedCode();
  void JoinFragments();

  const capture::Model& model_;
  Table<capture::ModuleId, capture::ModuleId> libraries_;  // The first with the same path.
  Table<capture::StringId, capture::StringId> files_;      // The first that is the same file.

  // A part is what the functions of one name have in one file.
  absl::flat_hash_map<std::tuple<capture::ModuleId, capture::StringId, capture::StringId>, uint32_t>
      parts_;
  std::vector<uint32_t> parents_;
};

}  // namespace dowse::analysis
