#include "analysis/stacks/function_numbers.h"

#include <algorithm>
#include <string_view>
#include <utility>

namespace dowse::analysis {
namespace {

// With line tables only, an inlined lambda or closure is not named after the function that has it.
bool IsBareLambda(std::string_view name) {
  return name.starts_with("operator()") || name.starts_with("{closure#") ||
         name.starts_with("{async_");
}

}  // namespace

const std::vector<uint32_t>& FunctionNumbers::At(capture::StackId stack) {
  const capture::FrameId id = model_.stacks[stack].frame;
  std::vector<uint32_t>& functions = by_frame_[id];
  if (!functions.empty()) return functions;
  capture::Frame frame = model_.frames[id];
  while (functions.size() < std::max(frame.location_count, 1U)) {
    const auto depth = static_cast<uint32_t>(functions.size());
    Place place = PlaceOf(model_, {stack, depth});
    if (!place.is_named && !frame.is_cut() && place.function != kStartUpPool) {
      frame.address -= std::exchange(frame.offset, 0);
      place.function = model_.NameOf(frame, nullptr);
    }
    const capture::Location caller =
        depth + 1 < frame.location_count && IsBareLambda(place.function)
            ? model_.LocationsOf(frame)[depth + 1]
            : capture::Location{};
    const auto [entry, is_new] = numbers_.try_emplace(
        {place.function, place.library, place.is_named ? namesakes_.Of(frame, depth) : 0,
         caller.function, caller.line},
        places_.size());
    if (is_new) places_.push_back(std::move(place));
    functions.push_back(entry->second);
  }
  return functions;
}

}  // namespace dowse::analysis
