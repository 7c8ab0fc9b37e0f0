// Finds each stack's site: the innermost call that is not an allocator, a wrapper of one or
// standard-library code. For a wait, it is the innermost that is not part of the waiting.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <tuple>
#include <vector>

#include "base/status.h"
#include "capture/model.h"

namespace dowse::analysis {

// One call in a stack, perhaps an inlined one.
struct Call {
  capture::StackId stack{};
  uint32_t inline_depth = 0;
};

struct Place {
  std::string function;
  std::string file;
  uint32_t line = 0;
  std::string library;
  bool is_named = false;
};

Place PlaceOf(const capture::Model& model, Call call);

// The call and its callers, inlined ones included.
std::vector<Call> CallsFrom(const capture::Model& model, Call call);

bool IsStartUpCode(const Place& place);

// Time is charged to such functions, but they do not say who wanted it.
bool IsStandardCode(const Place& place);

class SkipRules;

class Sites {
 public:
  // Functions that match one of `skips` are passed over too. For time, only they are.
  static Result<Sites> Of(const capture::Model& model, const std::vector<std::string>& skips,
                          bool is_for_time);

  Call SiteOf(capture::StackId stack) const;

  // Whether the call could never be a site.
  bool PassesOver(Call call) const;

  // What says more than the stack's site alone. For a site without a name or inside a library, that
  // is the nearest caller that is more telling. For a user's line of Python, it is the library code
  // that was passed over.
  std::optional<Place> ViaOf(capture::StackId stack) const;

  bool has_python() const { return python_sites_.size() > 1; }

 private:
  void FindHolders();
  void FindPythonSites();
  void FindWaitSites();
  std::optional<Place> OwnCallerOf(Call site) const;
  std::optional<Place> LibraryCallIn(capture::StackId stack) const;
  Call FirstCallAt(capture::StackId stack) const;

  static constexpr uint32_t kSkipped = UINT32_MAX;

  const capture::Model* model_ = nullptr;
  std::shared_ptr<const SkipRules> rules_;
  Table<capture::FrameId, uint32_t> inline_depths_;  // Of the first call that is not skipped.
  Table<capture::StackId, capture::StackId> site_stacks_;
  Table<capture::StackId, capture::StackId> python_sites_;  // Empty without Python.
  std::map<capture::StackId, Call> wait_sites_;
  bool is_for_time_ = false;
};

// Numbers the sites from zero, as they are met. Those on the same line are one, and so are those
// without lines in the same function and library.
class SiteNumbers {
 public:
  SiteNumbers(const capture::Model& model, const Sites& sites) : model_(model), sites_(sites) {}

  uint32_t Of(capture::StackId stack);

 private:
  const capture::Model& model_;
  const Sites& sites_;
  Table<capture::FrameId, uint32_t> by_frame_{model_.frames.size()};  // One more than the number.
  std::map<std::tuple<std::string, std::string, uint32_t>, uint32_t> by_place_;
};

}  // namespace dowse::analysis
