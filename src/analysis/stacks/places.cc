#include "analysis/stacks/places.h"

#include <algorithm>
#include <array>

#include "base/text.h"

namespace dowse::analysis {

using capture::Model;
using capture::StackId;

bool IsSystemLibrary(std::string_view path) {
  return (path.starts_with("/lib") || path.starts_with("/usr/lib")) &&
         BaseName(path).find(".so") != std::string_view::npos;
}

bool IsStartUpPool(const Model& model, StackId stack) {
  const auto library_of = [&](StackId at) {
    return BaseName(model.modules[model.frames[model.stacks[at].frame].module].path());
  };
  return model.frames[model.stacks[stack].frame].location_count == 0 &&
         library_of(stack).starts_with("libstdc++.") &&
         library_of(model.stacks[stack].caller).starts_with("ld-");
}

bool IsStandardCode(const Place& place) {
  return std::ranges::any_of(std::array{"std::", "__gnu_cxx::", "__gthread_"},
                             [&](const char* start) { return place.function.starts_with(start); });
}

bool IsStartUpCode(const Place& place) {
  return place.function == "_start" || place.function.starts_with("__libc_start") ||
         place.function == "start_thread" || place.function.ends_with("clone3") ||
         BaseName(place.library).starts_with("ld-");
}

Place PlaceOf(const Model& model, Call call) {
  if (call.stack == StackId{}) return {.function = capture::kNoStack};
  const capture::Frame& frame = model.frames[model.stacks[call.stack].frame];
  const capture::Location* location =
      frame.location_count != 0 ? &model.LocationsOf(frame)[call.inline_depth] : nullptr;
  Place place{.function = model.NameOf(frame, location),
              .library = model.modules[frame.module].path()};
  if (IsStartUpPool(model, call.stack)) place.function = kStartUpPool;
  if (location == nullptr) return place;
  place.file = model.strings[location->file];
  place.line = location->line;
  place.is_named = location->function != capture::StringId{};
  return place;
}

size_t IndexOfCall(const Model& model, Call call) {
  const capture::FrameId id = model.stacks[call.stack].frame;
  const capture::Frame& frame = model.frames[id];
  return frame.location_count != 0 ? frame.first_location + call.inline_depth
                                   : model.locations.size() + IndexOf(id);
}

Call CallerOf(const Model& model, Call call) {
  const capture::Stack& stack = model.stacks[call.stack];
  return call.inline_depth + 1 < model.frames[stack.frame].location_count
             ? Call{call.stack, call.inline_depth + 1}
             : Call{stack.caller};
}

std::vector<Call> CallsFrom(const Model& model, Call call) {
  std::vector<Call> calls;
  for (; call.stack != StackId{}; call = CallerOf(model, call)) calls.push_back(call);
  return calls;
}

}  // namespace dowse::analysis
