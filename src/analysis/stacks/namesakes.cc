#include "analysis/stacks/namesakes.h"

#include <algorithm>
#include <array>
#include <string_view>
#include <utility>

namespace dowse::analysis {
namespace {

using capture::ModuleId;
using capture::StringId;

// A distribution's paths are relative, and one header is reached from folders of several depths.
std::string_view WithoutLeadingDots(std::string_view path) {
  while (path.starts_with("../") || path.starts_with("./")) path.remove_prefix(path.find('/') + 1);
  return path;
}

// These are the input of generators, or are included in the middle of functions.
bool IsFragment(std::string_view file) {
  constexpr auto kEndings = std::to_array<std::string_view>(
      {".y", ".yy", ".ypp", ".l", ".ll", ".lpp", ".re", ".rl", ".gperf", ".pyx", ".xs", ".md",
       ".pd", ".def", ".inc", ".c.h"});
  return std::ranges::any_of(kEndings, [&](std::string_view end) { return file.ends_with(end); });
}

}  // namespace

Namesakes::Namesakes(const capture::Model& model) : model_(model), files_(model.strings.size()) {
  absl::flat_hash_map<std::string_view, ModuleId> by_path;
  for (const ModuleId id : model.modules.ids())
    libraries_.Add(by_path.try_emplace(model.modules[id].path(), id).first->second);
  absl::flat_hash_map<std::string_view, StringId> by_name{{"", StringId{}}};
  for (const capture::Location& location : model.locations) {
    if (StringId& file = files_[location.file]; file == StringId{})
      file = by_name.try_emplace(WithoutLeadingDots(model.strings[location.file]), location.file)
                 .first->second;
  }
  JoinBySharedCode();
  JoinFragments();
}

uint32_t Namesakes::PartOf(const capture::Frame& frame, const capture::Location& location) {
  const auto [entry, is_new] = parts_.try_emplace(
      {libraries_[frame.module], location.function, files_[location.file]}, parents_.size());
  if (is_new) parents_.push_back(entry->second);
  return entry->second;
}

uint32_t Namesakes::Root(uint32_t part) {
  while (parents_[part] != part) part = parents_[part] = parents_[parents_[part]];
  return part;
}

// One start address is one function, and so is one name inlined at one line. The latter does not
// hold for Rust's line tables, in which every type's `next` has that name.
void Namesakes::JoinBySharedCode() {
  absl::flat_hash_map<std::tuple<ModuleId, StringId, uint64_t>, uint32_t> by_start;
  absl::flat_hash_map<std::tuple<ModuleId, StringId, StringId, StringId, uint32_t>, uint32_t>
      by_call;
  for (const capture::FrameId id : model_.frames.ids()) {
    const capture::Frame& frame = model_.frames[id];
    const auto locations = model_.LocationsOf(frame);
    for (size_t depth = 0; depth < locations.size(); ++depth) {
      const StringId name = locations[depth].function;
      const uint32_t part = PartOf(frame, locations[depth]);
      if (depth + 1 < locations.size()) {
        const auto& [caller, file, line] = locations[depth + 1];
        if (!model_.strings[file].ends_with(".rs"))
          Join(part,
               by_call.try_emplace({frame.module, name, caller, file, line}, part).first->second);
      } else if (frame.offset != 0) {
        Join(part, by_start.try_emplace({frame.module, name, frame.address - frame.offset}, part)
                       .first->second);
      }
    }
  }
}

// Only a capture with time has start addresses. A fragment belongs to the one function of its name.
void Namesakes::JoinFragments() {
  constexpr uint32_t kSeveral = UINT32_MAX;
  absl::flat_hash_map<std::pair<ModuleId, StringId>, uint32_t> owners;
  for (const auto& [key, part] : parts_) {
    const auto& [library, name, file] = key;
    if (IsFragment(model_.strings[file])) continue;
    uint32_t& owner = owners.try_emplace({library, name}, Root(part)).first->second;
    if (owner != Root(part)) owner = kSeveral;
  }
  for (const auto& [key, part] : parts_) {
    const auto& [library, name, file] = key;
    if (!IsFragment(model_.strings[file])) continue;
    if (const auto owner = owners.find({library, name});
        owner != owners.end() && owner->second != kSeveral)
      Join(part, owner->second);
  }
}

uint32_t Namesakes::Of(const capture::Frame& frame, uint32_t inline_depth) {
  return Root(PartOf(frame, model_.LocationsOf(frame)[inline_depth]));
}

}  // namespace dowse::analysis
