#include "collector/stacks/frame_numbers.h"

#include <absl/container/flat_hash_set.h>

namespace dowse::collector {

using capture::FrameId;
using capture::ModuleId;

FrameNumbers::FrameNumbers(capture::StackTree& tree)
    : tree_(tree), rows_(capture::proto::Cut_MAX + 1) {
  for (uint32_t number = 0; number < rows_.size(); ++number) frames_.push_back(FrameId{number});
}

uint32_t FrameNumbers::NumberOf(FrameId frame) {
  const capture::StackTree::FrameRow& row = tree_.RowOf(frame);
  if (row.module == ModuleId{}) return IndexOf(frame);
  const auto [entry, is_new] = numbers_.try_emplace({row.module, row.address}, frames_.size());
  if (!is_new) return entry->second;
  if (free_numbers_.empty()) {
    frames_.emplace_back();
    rows_.emplace_back();
  } else {
    entry->second = free_numbers_.back();
    free_numbers_.pop_back();
  }
  frames_[entry->second] = frame;
  rows_[entry->second] = row;
  return entry->second;
}

FrameId FrameNumbers::Enter(uint32_t number) {
  const auto& [address, module, offset] = rows_[number];
  return frames_[number] = tree_.FrameAt(module, address, offset);
}

void FrameNumbers::CarryOver(Renumbering& renumbering, const AddressSpace& modules) {
  absl::flat_hash_set<ModuleId> loaded;
  const auto mappings = modules.Snapshot();
  for (const unwind::Mapping& mapping : *mappings) loaded.insert(ModuleId{mapping.module});
  for (const auto& [place, number] : std::exchange(numbers_, {})) {
    capture::StackTree::FrameRow& row = rows_[number];
    if (loaded.contains(row.module)) {
      row.module = renumbering.Keep(row.module);
      frames_[number] = kNotInFile;
      numbers_[{row.module, row.address}] = number;
    } else {
      // The unload has retired every rule that holds the number.
      frames_[number] = capture::StackTree::FrameOf(capture::proto::CUT_BINARY_MISSING);
      free_numbers_.push_back(number);
    }
  }
}

}  // namespace dowse::collector
