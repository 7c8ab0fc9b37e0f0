// What its name alone says of a function: whether it can be a site.
#pragma once

#include <re2/re2.h>

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "analysis/selection/selection.h"
#include "analysis/stacks/places.h"
#include "base/status.h"

namespace dowse::analysis {

class SkipRules {
 public:
  // For time, only the selection's own patterns count.
  static Result<std::shared_ptr<const SkipRules>> Of(const Selection& selection, bool is_for_time);

  bool Skips(const std::string& function, std::string_view file) const;
  bool SkipsInWait(const Place& place) const;
  bool Keeps(const std::string& function) const;

 private:
  std::vector<std::unique_ptr<RE2>> skips_;
  std::vector<std::unique_ptr<RE2>> keeps_;
  bool is_for_time_ = false;
};

// It only passes a call on to malloc, as `xmalloc` does.
bool IsMallocWrapper(const std::string& function);

}  // namespace dowse::analysis
