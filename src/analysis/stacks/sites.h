// Finds each stack's site: the innermost call that is not an allocator, a wrapper of one or
// standard-library code. For a wait, it is the innermost that is not part of the waiting.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "analysis/selection/selection.h"
#include "analysis/stacks/places.h"
#include "base/status.h"
#include "capture/model.h"

namespace dowse::analysis {

class SkipRules;

class Sites {
 public:
  // A wrapper's inner parts are passed over with it, to this depth.
  static constexpr uint8_t kMostInnerCalls = 2;

  // For time, only the selection's `skips` are passed over.
  static Result<Sites> Of(const capture::Model& model, const Selection& selection,
                          bool is_for_time);

  Call SiteOf(capture::StackId stack) const;

  // Whether the call could never be a site.
  bool PassesOver(Call call) const;

  // It has no name, or one like an allocator's.
  bool MayBeInnerCall(Call call) const { return RoleOf(call) == Role::kInner; }

  // What says more than the stack's site alone. For a site without a name or inside a library, that
  // is the nearest caller that is more telling. For a user's line of Python, it is the library code
  // that was passed over.
  std::optional<Call> ViaOf(capture::StackId stack) const;

  // The program's own; see wrappers.h.
  const std::set<std::string>& wrappers() const { return wrappers_; }

  // The outermost of them below the stack's site.
  std::optional<Call> WrapperIn(capture::StackId stack) const;

  bool has_python() const { return python_sites_.size() > 1; }

 private:
  enum class Role : uint8_t { kOwn, kInner, kSkipped, kMallocWrapper, kWrapper };
  enum class Worth : uint8_t { kUnknown, kNameless, kStandard, kInSystemLibrary, kOwn };

  Role RoleOf(Call call) const { return roles_[IndexOfCall(*model_, call)]; }
  Worth WorthOf(Call call) const;
  void AssignRoles();
  void PassOver(const std::set<std::string>& wrappers);
  void ChooseSites();
  void FindHolders();
  void FindPythonSites();
  void FindWaitSites();
  bool HasPythonSite(capture::StackId stack) const;
  std::optional<Call> OwnCallerOf(Call site) const;
  std::optional<Call> LibraryCallIn(capture::StackId stack) const;
  Call FirstCallAt(capture::StackId stack) const;

  static constexpr uint32_t kSkipped = UINT32_MAX;

  const capture::Model* model_ = nullptr;
  std::shared_ptr<const SkipRules> rules_;
  std::set<std::string> wrappers_;
  std::vector<Call> examples_;  // These three are by IndexOfCall.
  std::vector<Role> roles_;
  mutable std::vector<Worth> worths_;
  Table<capture::FrameId, uint32_t> inline_depths_;  // Of the first call that is not skipped.
  Table<capture::StackId, capture::StackId> site_stacks_;
  Table<capture::StackId, capture::StackId> python_sites_;  // Empty without Python.
  std::map<capture::StackId, Call> wait_sites_;
  bool is_for_time_ = false;
};

// Sites on the same line are one, and so are those without lines in the same function and library.
std::string SiteKeyOf(const Place& place);

// Numbers the sites from zero, as they are met.
class SiteNumbers {
 public:
  SiteNumbers(const capture::Model& model, const Sites& sites) : model_(model), sites_(sites) {}

  uint32_t Of(capture::StackId stack);

 private:
  const capture::Model& model_;
  const Sites& sites_;
  // One more than the number.
  std::vector<uint32_t> by_call_ = std::vector<uint32_t>(CallIndexCount(model_));
  std::map<std::string, uint32_t> by_key_;
};

}  // namespace dowse::analysis
