// The numbers by which one process's agent knows its frames.
//
// They are in its rules for as long as their code stays loaded, whereas a FrameId lasts for one
// file. A frame enters a file when the first stack of that file passes through it.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <cstdint>
#include <utility>
#include <vector>

#include "capture/footprint.h"
#include "collector/output/renumbering.h"
#include "collector/stacks/address_space.h"

namespace dowse::collector {

class FrameNumbers {
 public:
  explicit FrameNumbers(capture::StackTree& tree);

  // The hidden frame and the cuts are their own numbers.
  uint32_t NumberOf(capture::FrameId frame);

  bool Has(uint32_t number) const { return number < frames_.size(); }
  capture::FrameId FrameOf(uint32_t number) {
    const capture::FrameId frame = frames_[number];
    return frame != kNotInFile ? frame : Enter(number);
  }

  // The numbers of code that is not among `modules`, by their old ids, become free.
  void CarryOver(Renumbering& renumbering, const AddressSpace& modules);

  uint64_t held_bytes() const {
    return capture::FootprintOf(numbers_) + frames_.size() * (sizeof frames_[0] + sizeof rows_[0]);
  }

 private:
  static constexpr capture::FrameId kNotInFile{UINT32_MAX};

  capture::FrameId Enter(uint32_t number);

  capture::StackTree& tree_;
  std::vector<capture::FrameId> frames_;  // These two are by number.
  std::vector<capture::StackTree::FrameRow> rows_;
  absl::flat_hash_map<std::pair<capture::ModuleId, uint64_t>, uint32_t> numbers_;
  std::vector<uint32_t> free_numbers_;
};

}  // namespace dowse::collector
