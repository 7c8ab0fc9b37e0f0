#include "fleet/stack_catalog.h"

#include <algorithm>

namespace dowse::fleet {

using capture::FrameId;
using capture::Model;
using capture::StackId;

void StackCatalog::ChangeSource() {
  source_frames_ = std::vector<FrameId>();
  source_stacks_ = std::vector<StackId>();
  source_locations_ = 0;
}

void StackCatalog::Follow(const Model& source) {
  model_.start = source.start;
  model_.duration_ns = source.duration_ns;
  model_.supplied_samples = std::max(model_.supplied_samples, source.supplied_samples);
  if (std::exchange(source_locations_, source.locations.size()) == source.locations.size()) return;
  for (uint32_t index = 0; index < source_frames_.size(); ++index) {
    if (source_frames_[index] != FrameId{})
      CopyNames(source, FrameId{index}, source_frames_[index]);
  }
}

StackId StackCatalog::Enter(const Model& source, StackId stack) {
  source_frames_.resize(source.frames.size());
  source_stacks_.resize(source.stacks.size());
  const auto entered = [this](StackId id) -> StackId& { return source_stacks_[IndexOf(id)]; };
  std::vector<StackId> missing;
  for (StackId at = stack; at != StackId{} && entered(at) == StackId{};
       at = source.stacks[at].caller)
    missing.push_back(at);
  for (; !missing.empty(); missing.pop_back()) {
    const auto [caller, frame] = source.stacks[missing.back()];
    entered(missing.back()) = Extend(entered(caller), EnterFrame(source, frame));
  }
  return entered(stack);
}

StackId StackCatalog::Overflow() {
  return Extend({}, FrameAt({}, capture::proto::CUT_TOO_MANY_STACKS, 0));
}

capture::ModuleId StackCatalog::EnterModule(const capture::proto::Module& module) {
  const auto [entry, is_new] = modules_.try_emplace({module.path(), module.build_id()});
  if (is_new) entry->second = model_.modules.Add(module);
  return entry->second;
}

FrameId StackCatalog::EnterFrame(const Model& source, FrameId frame) {
  FrameId& entered = source_frames_[IndexOf(frame)];
  if (entered != FrameId{}) return entered;
  const capture::Frame& row = source.frames[frame];
  if (row.is_cut()) return entered = FrameAt({}, row.address, 0);
  const capture::proto::Module& module = source.modules[row.module];
  // Without a build id, as in generated code, one address may mean other code in another file.
  entered = module.build_id().empty() && module.path() != capture::kPythonCode
                ? model_.frames.Add(
                      {.module = EnterModule(module), .address = row.address, .offset = row.offset})
                : FrameAt(EnterModule(module), row.address, row.offset);
  CopyNames(source, frame, entered);
  return entered;
}

FrameId StackCatalog::FrameAt(capture::ModuleId module, uint64_t address, uint32_t offset) {
  const auto [entry, is_new] = frames_.try_emplace({module, address});
  if (is_new)
    entry->second = model_.frames.Add({.module = module, .address = address, .offset = offset});
  return entry->second;
}

StackId StackCatalog::Extend(StackId caller, FrameId frame) {
  const auto [entry, is_new] = stacks_.try_emplace({caller, frame});
  if (is_new) entry->second = model_.stacks.Add({caller, frame});
  return entry->second;
}

capture::StringId StackCatalog::Intern(const std::string& text) {
  const auto [entry, is_new] = strings_.try_emplace(text);
  if (is_new) entry->second = model_.strings.Add(text);
  return entry->second;
}

// Every file names its frames again, mostly with the same words.
void StackCatalog::CopyNames(const Model& source, FrameId from, FrameId to) {
  if (names_ == Names::kLeftOut) return;
  const auto calls = source.LocationsOf(source.frames[from]);
  capture::Frame& frame = model_.frames[to];
  const auto is_same = [&](const capture::Location& theirs, const capture::Location& ours) {
    return theirs.line == ours.line &&
           source.strings[theirs.function] == model_.strings[ours.function];
  };
  if (calls.empty() || std::ranges::equal(calls, model_.LocationsOf(frame), is_same)) return;
  frame.first_location = model_.locations.size();
  frame.location_count = calls.size();
  for (const capture::Location& call : calls)
    model_.locations.push_back(
        {Intern(source.strings[call.function]), Intern(source.strings[call.file]), call.line});
}

}  // namespace dowse::fleet
