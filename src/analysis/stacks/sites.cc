#include "analysis/stacks/sites.h"

#include <algorithm>
#include <memory>
#include <string_view>

#include "analysis/selection/pattern.h"
#include "analysis/stacks/python_code.h"
#include "analysis/stacks/rust_library.h"
#include "analysis/stacks/wait_sites.h"
#include "base/text.h"
#include "capture/stack_folder.h"
#include "capture/waits.h"

namespace dowse::analysis {
namespace {

using capture::Model;
using capture::StackId;

// Listed by name, since a rule such as "ends in malloc" would hide users' own functions.
constexpr const char* kWrappers =
    R"(operator new.*|dowse::Heap::Allocated|__cxa_allocate_(dependent_)?exception|)"
    R"((__GI_)?_*(libc_|je_|tc_|mi_|rtld_)?)"
    R"((malloc|calloc|realloc|reallocarray|memalign|aligned_alloc|posix_memalign|p?valloc|[mr]allocx|)"
    R"(strn?dup|wcsdup|v?asprintf(_internal|_chk)?)(\..*)?|)"
    R"((sh_)?x(n|i|2n?)?(malloc|calloc|realloc|zalloc|reallocarray|memdup|strn?dup|v?asprintf|palloc)|)"
    R"(z(try)?(malloc|calloc|realloc)(_usable)?(_internal)?|zstrdup|)"
    R"(g_(try_)?(malloc0?|realloc)(_n)?|g_(strn?dup|memdup2?|slice_alloc0?)|)"
    R"(_?Py(Mem|Object)_(Raw)?(Malloc|Calloc|Realloc)|)"
    R"(sqlite3(Mem|Db)?(Malloc|Realloc)(Zero|Raw|RawNN|OrFree)?|sqlite3_(malloc|realloc)(64)?|)"
    R"(dbMallocRawFinish|dbReallocFinish|mallocWithAlarm|)"
    R"((__GI_)?_*mmap(64)?|_PyObject_ArenaMmap|)"
    R"(CRYPTO_(malloc|zalloc|realloc)|av_(mallocz?|calloc|realloc)|ngx_c?alloc|uv__(m|c|re)alloc|)"
    R"(Perl_safesys(m|c|re)alloc|ruby_x(m|c|re)alloc2?|objspace_x(m|c|re)alloc0?|moz_x(m|c|re)alloc|)"
    R"(os::(m|re)alloc|AllocateHeap|llvm::(safe_(m|c|re)alloc|allocate_buffer)|(__rustc::)?__(rust|rdl|rg)_(alloc|realloc|alloc_zeroed))";

constexpr const char* kCppLibrary = R"((std|__gnu_cxx)::.*)";

// These run a user's lambda, which without debug information is inlined into them unseen.
constexpr const char* kLambdaHosts =
    R"(std::(thread::_State_impl|_Function_handler)<.*|std::.*::__rust_begin_short_backtrace.*)";

bool IsSystemLibrary(std::string_view path) {
  return (path.starts_with("/lib") || path.starts_with("/usr/lib")) &&
         BaseName(path).find(".so") != std::string_view::npos;
}

}  // namespace

class SkipRules {
 public:
  SkipRules(std::vector<std::unique_ptr<RE2>> extra, bool has_only_extra)
      : extra_(std::move(extra)), has_only_extra_(has_only_extra) {}

  bool Skips(const std::string& function, std::string_view file) const {
    return IsExtra(function) || (!has_only_extra_ && IsLibraryCode(function, file));
  }

  bool SkipsInWait(const Place& place) const {
    return IsExtra(place.function) || IsLibraryCode(place.function, place.file) ||
           (!place.file.ends_with(".py") && IsPlumbingOfWaits(place));
  }

  bool IsWrapper(const std::string& function) const { return RE2::FullMatch(function, wrappers_); }

 private:
  bool IsExtra(const std::string& function) const {
    return std::ranges::any_of(
        extra_, [&](const auto& pattern) { return RE2::PartialMatch(function, *pattern); });
  }

  bool IsLibraryCode(const std::string& function, std::string_view file) const {
    if (file.ends_with(".py")) return false;
    if (file.find("/include/c++/") != std::string_view::npos || IsRustLibraryFile(file))
      return true;
    if (file.empty() && RE2::FullMatch(function, lambda_hosts_)) return false;
    return RE2::FullMatch(function, wrappers_) || RE2::FullMatch(function, cpp_library_) ||
           ((file.empty() || file.ends_with(".rs")) && IsRustLibraryFunction(function));
  }

  std::vector<std::unique_ptr<RE2>> extra_;
  bool has_only_extra_;
  RE2 wrappers_{kWrappers};
  RE2 cpp_library_{kCppLibrary};
  RE2 lambda_hosts_{kLambdaHosts};
};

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
  if (location == nullptr) return place;
  place.file = model.strings[location->file];
  place.line = location->line;
  place.is_named = location->function != capture::StringId{};
  return place;
}

std::vector<Call> CallsFrom(const Model& model, Call call) {
  std::vector<Call> calls;
  for (; call.stack != StackId{}; call = {model.stacks[call.stack].caller}) {
    const uint32_t count = model.frames[model.stacks[call.stack].frame].location_count;
    for (; call.inline_depth < std::max(count, 1U); ++call.inline_depth) calls.push_back(call);
  }
  return calls;
}

Result<Sites> Sites::Of(const Model& model, const std::vector<std::string>& skips,
                        bool is_for_time) {
  std::vector<std::unique_ptr<RE2>> patterns;
  for (const std::string& text : skips) {
    auto pattern = CompilePattern("--skip", text);
    DOWSE_TRY(pattern.status());
    patterns.push_back(*std::move(pattern));
  }
  Sites sites;
  sites.rules_ = std::make_shared<const SkipRules>(std::move(patterns), is_for_time);
  const SkipRules& rules = *sites.rules_;
  sites.model_ = &model;
  sites.is_for_time_ = is_for_time;
  std::vector<bool> is_wrapper(model.frames.size());
  for (const capture::FrameId id : model.frames.ids()) {
    const capture::Frame& frame = model.frames[id];
    const auto locations = model.LocationsOf(frame);
    const auto kept = std::ranges::find_if(locations, [&](const capture::Location& location) {
      return !rules.Skips(model.NameOf(frame, &location), model.strings[location.file]);
    });
    const bool is_skipped = !locations.empty() ? kept == locations.end()
                                               : (frame.is_cut() && !is_for_time) ||
                                                     rules.Skips(model.NameOf(frame, nullptr), "");
    sites.inline_depths_.Add(is_skipped ? kSkipped : kept - locations.begin());
    is_wrapper[IndexOf(id)] =
        is_skipped && !locations.empty() && rules.IsWrapper(model.NameOf(frame, locations.data()));
  }
  for (const StackId id : model.stacks.ids()) {
    const capture::Stack& stack = model.stacks[id];
    const capture::Frame& frame = model.frames[stack.frame];
    const capture::FrameId caller = model.stacks[stack.caller].frame;
    const auto library = [&](const capture::Frame& of) {
      return BaseName(model.modules[of.module].path());
    };
    // Nameless code is judged by its company. What a wrapper calls in its own library is part of
    // it, and so is libstdc++, except when it allocates for itself as it is loaded.
    const bool is_plumbing =
        !is_for_time && frame.location_count == 0 &&
        ((is_wrapper[IndexOf(caller)] && model.frames[caller].module == frame.module) ||
         (library(frame).starts_with("libstdc++.") &&
          !library(model.frames[caller]).starts_with("ld-")));
    const bool is_site = sites.inline_depths_[stack.frame] != kSkipped && !is_plumbing;
    sites.site_stacks_.Add(is_site ? id : sites.site_stacks_[stack.caller]);
  }
  sites.FindPythonSites();
  sites.FindWaitSites();
  if (model.start.has_snapshot()) sites.FindHolders();
  return sites;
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

std::optional<Place> Sites::ViaOf(StackId stack) const {
  if (model_->start.has_snapshot()) return PlaceOf(*model_, {stack});
  const Call site = SiteOf(stack);
  if (wait_sites_.contains(stack)) {
    // A function such as `item_lock` may take the lock for anybody.
    const std::vector<Call> calls = CallsFrom(*model_, site);
    if (calls.size() > 1 && capture::MentionsLock(PlaceOf(*model_, site).function)) {
      const Place caller = PlaceOf(*model_, calls[1]);
      if (!rules_->SkipsInWait(caller)) return caller;
    }
    return OwnCallerOf(site);
  }
  if (!python_sites_.Has(IndexOf(stack)) || python_sites_[stack] == StackId{})
    return OwnCallerOf(site);
  if (!is_for_time_) return LibraryCallIn(stack);
  if (python_sites_[stack] == site.stack) return std::nullopt;
  return PlaceOf(*model_, FirstCallAt(python_sites_[stack]));
}

// The innermost Python frame below the site, or else the function that the site called.
std::optional<Place> Sites::LibraryCallIn(StackId stack) const {
  std::optional<Place> outermost;
  for (const StackId site = python_sites_[stack]; stack != site;
       stack = model_->stacks[stack].caller) {
    if (inline_depths_[model_->stacks[stack].frame] == kSkipped) continue;
    Place place = PlaceOf(*model_, FirstCallAt(stack));
    if (place.library == capture::kPythonCode) return place;
    // Cython calls its functions through helpers of its own.
    if (place.is_named && !capture::IsInterpreter(place.library) &&
        !place.function.starts_with("__Pyx_"))
      outermost = std::move(place);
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
  if (model_->start.has_snapshot()) return false;
  const uint32_t first_kept = inline_depths_[model_->stacks[call.stack].frame];
  if (site_stacks_[call.stack] != call.stack || call.inline_depth < first_kept) return true;
  if (call.inline_depth == first_kept) return false;
  const Place place = PlaceOf(*model_, call);
  return rules_->Skips(place.function, place.file);
}

std::optional<Place> Sites::OwnCallerOf(Call site) const {
  const Place place = PlaceOf(*model_, site);
  std::optional<Place> nearest_named;
  if (place.is_named && !IsSystemLibrary(place.library)) return nearest_named;
  for (const Call call : CallsFrom(*model_, {model_->stacks[site.stack].caller})) {
    if (PassesOver(call)) continue;
    Place caller = PlaceOf(*model_, call);
    if (!caller.is_named || IsStartUpCode(caller) || IsStandardCode(caller)) continue;
    if (!IsSystemLibrary(caller.library)) return caller;
    if (!nearest_named && !place.is_named) nearest_named = std::move(caller);
  }
  return nearest_named;
}

uint32_t SiteNumbers::Of(StackId stack) {
  // Stacks are many and frames are few, so names are compared only between frames.
  const Call site = sites_.SiteOf(stack);
  uint32_t unkept = 0;  // A wait's site may be another of the frame's inlined calls.
  uint32_t& number = capture::IsWaitMark(model_.LastCutOf(stack))
                         ? unkept
                         : by_frame_[model_.stacks[site.stack].frame];
  if (number == 0) {
    Place place = PlaceOf(model_, site);
    if (place.file.empty() && place.is_named) place.file = std::move(place.library);
    number = by_place_
                 .try_emplace({std::move(place.function), std::move(place.file), place.line},
                              by_place_.size() + 1)
                 .first->second;
  }
  return number - 1;
}

}  // namespace dowse::analysis
