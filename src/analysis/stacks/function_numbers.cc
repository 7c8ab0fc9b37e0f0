#include "analysis/stacks/function_numbers.h"

#include <algorithm>

namespace dowse::analysis {

const std::vector<uint32_t>& FunctionNumbers::At(capture::StackId stack) {
  const capture::FrameId id = model_.stacks[stack].frame;
  std::vector<uint32_t>& functions = by_frame_[id];
  if (!functions.empty()) return functions;
  capture::Frame frame = model_.frames[id];
  while (functions.size() < std::max(frame.location_count, 1U)) {
    Place place = PlaceOf(model_, {stack, static_cast<uint32_t>(functions.size())});
    if (!place.is_named && !frame.is_cut()) {
      frame.address -= std::exchange(frame.offset, 0);
      place.function = model_.NameOf(frame, nullptr);
    }
    const auto [entry, is_new] =
        numbers_.try_emplace({place.function, place.library}, places_.size());
    if (is_new) places_.push_back(std::move(place));
    functions.push_back(entry->second);
  }
  return functions;
}

}  // namespace dowse::analysis
