#include "analysis/stacks/sites.h"

#include <algorithm>
#include <memory>
#include <string_view>

#include "analysis/stacks/python_code.h"
#include "analysis/stacks/skip_rules.h"
#include "analysis/stacks/wrappers.h"
#include "base/text.h"
#include "capture/stack_folder.h"
#include "capture/waits.h"

namespace dowse::analysis {

using capture::Model;
using capture::StackId;

Result<Sites> Sites::Of(const Model& model, const Selection& selection, bool is_for_time) {
  constexpr int kMostNestedWrappers = 4;
  auto rules = SkipRules::Of(selection, is_for_time);
  DOWSE_TRY(rules.status());
  Sites sites;
  sites.rules_ = *std::move(rules);
  sites.model_ = &model;
  sites.is_for_time_ = is_for_time;
  sites.AssignRoles();
  const bool has_wrappers = !is_for_time && !model.start.has_snapshot();
  if (has_wrappers && selection.wrappers) sites.PassOver(*selection.wrappers);
  sites.ChooseSites();
  for (int round = 0; has_wrappers && !selection.wrappers && round < kMostNestedWrappers; ++round) {
    const size_t known = sites.wrappers_.size();
    sites.PassOver(FindWrappers(model, sites));
    if (sites.wrappers_.size() == known) break;
    sites.ChooseSites();
  }
  sites.FindPythonSites();
  sites.FindWaitSites();
  if (model.start.has_snapshot()) sites.FindHolders();
  return sites;
}

void Sites::AssignRoles() {
  const Model& model = *model_;
  examples_.resize(CallIndexCount(model));
  roles_.resize(examples_.size());
  worths_.resize(examples_.size());
  for (const StackId id : model.stacks.ids()) {
    if (examples_[IndexOfCall(model, {id})].stack != StackId{}) continue;
    const capture::Frame& frame = model.frames[model.stacks[id].frame];
    for (Call call{id}; call.stack == id; call = CallerOf(model, call)) {
      const Place place = PlaceOf(model, call);
      Role role = Role::kOwn;
      if ((frame.is_cut() && !is_for_time_) || rules_->Skips(place.function, place.file)) {
        role = IsMallocWrapper(place.function) ? Role::kMallocWrapper : Role::kSkipped;
      } else if ((!place.is_named || SoundsLikeAllocator(place.function)) &&
                 !rules_->Keeps(place.function)) {
        role = Role::kInner;
      }
      examples_[IndexOfCall(model, call)] = call;
      roles_[IndexOfCall(model, call)] = role;
    }
  }
}

void Sites::PassOver(const std::set<std::string>& wrappers) {
  for (const std::string& name : wrappers) {
    if (!rules_->Keeps(name)) wrappers_.insert(name);
  }
  for (size_t index = 0; !wrappers.empty() && index < examples_.size(); ++index) {
    const Call call = examples_[index];
    if (call.stack == StackId{} || !wrappers_.contains(PlaceOf(*model_, call).function)) continue;
    roles_[index] = Role::kWrapper;
    // What is inlined into it comes just before.
    for (size_t inner = index - call.inline_depth; inner < index; ++inner) {
      if (roles_[inner] == Role::kInner) roles_[inner] = Role::kSkipped;
    }
  }
}

void Sites::ChooseSites() {
  const Model& model = *model_;
  struct FrameRoles {
    bool is_inner = true;  // None of its calls is plainly the program's own.
    bool has_wrapper = false;
  };
  Table<capture::FrameId, FrameRoles> frames(model.frames.size());
  inline_depths_ = Table<capture::FrameId, uint32_t>(model.frames.size());
  for (const Call first : examples_) {
    if (first.stack == StackId{} || first.inline_depth != 0) continue;
    const capture::FrameId id = model.stacks[first.stack].frame;
    inline_depths_[id] = kSkipped;
    for (Call call = first; call.stack == first.stack; call = CallerOf(model, call)) {
      if (RoleOf(call) <= Role::kInner)
        inline_depths_[id] = std::min(inline_depths_[id], call.inline_depth);
      frames[id].is_inner &= RoleOf(call) != Role::kOwn;
      frames[id].has_wrapper |= RoleOf(call) == Role::kWrapper && inline_depths_[id] == kSkipped;
    }
  }
  site_stacks_ = {};
  Table<StackId, uint8_t> inner_calls_left;
  for (const StackId id : model.stacks.ids()) {
    const auto [caller, frame_id] = model.stacks[id];
    const capture::Frame& frame = model.frames[frame_id];
    const bool stays_in_module = model.frames[model.stacks[caller].frame].module == frame.module;
    const uint8_t left = stays_in_module ? inner_calls_left[caller] : 0;
    // Nameless code is judged by its company. What a wrapper calls in its own library is part of
    // it, and so is libstdc++, except when it allocates for itself as it is loaded.
    const bool is_plumbing =
        (left != 0 && frames[frame_id].is_inner) ||
        (!is_for_time_ && frame.location_count == 0 &&
         ((stays_in_module && RoleOf({caller}) == Role::kMallocWrapper) ||
          (BaseName(model.modules[frame.module].path()).starts_with("libstdc++.") &&
           !IsStartUpPool(model, id))));
    const bool is_site = inline_depths_[frame_id] != kSkipped && !is_plumbing;
    site_stacks_.Add(is_site ? id : site_stacks_[caller]);
    const uint8_t inherited = is_site || left == 0 ? 0 : left - 1;
    inner_calls_left.Add(frames[frame_id].has_wrapper ? kMostInnerCalls : inherited);
  }
}

// The site of a path is its root, or the root's field.
void Sites::FindHolders() {
  const Model& model = *model_;
  for (const capture::FrameId id : model.frames.ids()) inline_depths_[id] = 0;
  for (const StackId id : model.stacks.ids()) {
    const StackId caller = model.stacks[id].caller;
    const bool is_field = caller != StackId{} && model.stacks[caller].caller == StackId{} &&
                          PlaceOf(model, {id}).library == capture::kFields &&
                          !PlaceOf(model, {id}).function.starts_with('[');
    site_stacks_[id] = caller == StackId{} || is_field ? id : site_stacks_[caller];
  }
}

void Sites::FindPythonSites() {
  const Model& model = *model_;
  const PythonAuthors authors(model);
  if (!authors.has_python()) return;
  Table<capture::FrameId, std::optional<Author>> by_frame;
  for (const capture::FrameId id : model.frames.ids()) by_frame.Add(authors.Of(model.frames[id]));
  struct Authors {
    bool is_under_python = false;
    Author of_site = Author::kNobody;
    Author of_python = Author::kUser;  // Of the innermost such frame.
  };
  Table<StackId, Authors> by_stack;
  for (const StackId id : model.stacks.ids()) {
    const auto [caller, frame] = model.stacks[id];
    Authors here = by_stack[caller];
    const Author author = by_frame[frame].value_or(here.of_python);
    if (authors.IsInterpreted(model.frames[frame])) {
      here.is_under_python = true;
      here.of_python = author;
    }
    const bool is_site = here.is_under_python && inline_depths_[frame] != kSkipped &&
                         author != Author::kNobody && author >= here.of_site;
    if (is_site) here.of_site = author;
    by_stack.Add(here);
    python_sites_.Add(is_site ? id : python_sites_[caller]);
    if (!is_for_time_ && python_sites_[id] != StackId{}) site_stacks_[id] = python_sites_[id];
  }
}

void Sites::FindWaitSites() {
  const Model& model = *model_;
  std::map<capture::FrameId, uint32_t> depths;
  const auto depth_at = [&](StackId stack) {
    const capture::FrameId id = model.stacks[stack].frame;
    const auto [entry, is_new] = depths.try_emplace(id, kSkipped);
    const capture::Frame& frame = model.frames[id];
    for (uint32_t depth = std::max(frame.location_count, 1U);
         is_new && !frame.is_cut() && depth-- != 0;) {
      if (!rules_->SkipsInWait(PlaceOf(model, {stack, depth}))) entry->second = depth;
    }
    return entry->second;
  };
  for (const StackId id : model.stacks.ids()) {
    if (!capture::IsWaitMark(model.LastCutOf(id))) continue;
    const StackId caller = model.stacks[id].caller;
    StackId site = python_sites_.Has(IndexOf(caller)) ? python_sites_[caller] : StackId{};
    if (site == StackId{}) site = caller;
    while (site != StackId{} && depth_at(site) == kSkipped) site = model.stacks[site].caller;
    // A thread may be in libc alone.
    wait_sites_[id] =
        site != StackId{} ? Call{site, depth_at(site)} : Call{caller != StackId{} ? caller : id};
  }
}

Call Sites::FirstCallAt(StackId stack) const {
  const uint32_t depth = inline_depths_[model_->stacks[stack].frame];
  return {stack, depth != kSkipped ? depth : 0};
}

bool Sites::HasPythonSite(StackId stack) const {
  return python_sites_.Has(IndexOf(stack)) && python_sites_[stack] != StackId{};
}

std::optional<Call> Sites::ViaOf(StackId stack) const {
  if (model_->start.has_snapshot()) return Call{stack};
  const Call site = SiteOf(stack);
  if (wait_sites_.contains(stack)) {
    // A function such as `item_lock` may take the lock for anybody.
    const Call caller = CallerOf(*model_, site);
    if (caller.stack != StackId{} && capture::MentionsLock(PlaceOf(*model_, site).function) &&
        !rules_->SkipsInWait(PlaceOf(*model_, caller)))
      return caller;
    return OwnCallerOf(site);
  }
  if (!HasPythonSite(stack)) return OwnCallerOf(site);
  if (!is_for_time_) return LibraryCallIn(stack);
  if (python_sites_[stack] == site.stack) return std::nullopt;
  return FirstCallAt(python_sites_[stack]);
}

// The innermost Python frame below the site, or else the function that the site called.
std::optional<Call> Sites::LibraryCallIn(StackId stack) const {
  std::optional<Call> outermost;
  for (const StackId site = python_sites_[stack]; stack != site;
       stack = model_->stacks[stack].caller) {
    if (inline_depths_[model_->stacks[stack].frame] == kSkipped) continue;
    const Place place = PlaceOf(*model_, FirstCallAt(stack));
    if (place.library == capture::kPythonCode) return FirstCallAt(stack);
    // Cython calls its functions through helpers of its own.
    if (place.is_named && !capture::IsInterpreter(place.library) &&
        !place.function.starts_with("__Pyx_"))
      outermost = FirstCallAt(stack);
  }
  return outermost;
}

std::optional<Call> Sites::WrapperIn(StackId stack) const {
  std::optional<Call> outermost;
  if (wrappers_.empty() || HasPythonSite(stack)) return outermost;
  const Call site = SiteOf(stack);
  for (Call call{stack}; call.stack != StackId{} && call != site; call = CallerOf(*model_, call)) {
    if (RoleOf(call) == Role::kWrapper) outermost = call;
  }
  return outermost;
}

Call Sites::SiteOf(StackId stack) const {
  if (const auto wait = wait_sites_.find(stack); wait != wait_sites_.end()) return wait->second;
  const StackId site = site_stacks_[stack];
  if (site == StackId{}) return {stack, 0};
  return {site, inline_depths_[model_->stacks[site].frame]};
}

bool Sites::PassesOver(Call call) const {
  return !model_->start.has_snapshot() &&
         (site_stacks_[call.stack] != call.stack || RoleOf(call) > Role::kInner);
}

Sites::Worth Sites::WorthOf(Call call) const {
  Worth& worth = worths_[IndexOfCall(*model_, call)];
  if (worth != Worth::kUnknown) return worth;
  const Place place = PlaceOf(*model_, call);
  if (!place.is_named) return worth = Worth::kNameless;
  if (IsStartUpCode(place) || IsStandardCode(place)) return worth = Worth::kStandard;
  return worth = IsSystemLibrary(place.library) ? Worth::kInSystemLibrary : Worth::kOwn;
}

std::optional<Call> Sites::OwnCallerOf(Call site) const {
  const Model& model = *model_;
  const bool is_named = WorthOf(site) != Worth::kNameless;
  const capture::ModuleId module = model.frames[model.stacks[site.stack].frame].module;
  std::optional<Call> nearest_named;
  if (is_named && !IsSystemLibrary(model.modules[module].path())) return nearest_named;
  for (Call call{model.stacks[site.stack].caller}; call.stack != StackId{};
       call = CallerOf(model, call)) {
    if (PassesOver(call) || WorthOf(call) < Worth::kInSystemLibrary) continue;
    if (WorthOf(call) == Worth::kOwn) return call;
    if (!nearest_named && !is_named) nearest_named = call;
  }
  return nearest_named;
}

std::string SiteKeyOf(const Place& place) {
  return fmt::format("{}\n{}\n{}", place.function,
                     place.file.empty() && place.is_named ? place.library : place.file, place.line);
}

uint32_t SiteNumbers::Of(StackId stack) {
  // Stacks are many and calls are few, so names are compared only between calls.
  const Call site = sites_.SiteOf(stack);
  uint32_t& number = by_call_[IndexOfCall(model_, site)];
  if (number == 0)
    number =
        by_key_.try_emplace(SiteKeyOf(PlaceOf(model_, site)), by_key_.size() + 1).first->second;
  return number - 1;
}

}  // namespace dowse::analysis
