// Says which code of two captures is the same.
//
// Lines and addresses move in a rebuild, so code is matched by function. A file's name is used only
// to tell functions of one name apart, and rebuilt code without names is matched by its library.
#pragma once

#include <map>
#include <set>
#include <string>

#include "analysis/profile/profile.h"

namespace dowse::analysis {

// The part of a function's name that a rebuild leaves alone.
std::string LastingNameOf(const std::string& function);

class Matching {
 public:
  Matching(const capture::Model& before, const capture::Model& after);

  // The place's function, or all of its library.
  std::string NameOf(const Place& place) const;
  std::string KeyOf(const Place& place) const;

  // Whether its lines may have moved.
  bool WasRebuilt(const Place& place) const;

  // Only a capture with time knows where a function without symbols starts.
  bool knows_starts() const { return knows_starts_; }

 private:
  void Learn(const capture::Model& model);

  std::set<std::string> ambiguous_;
  std::map<std::string, std::set<std::string>, std::less<>> builds_;
  bool knows_starts_ = true;
  bool is_one_capture_;
};

// Those that either side passes over, for `Selection::wrappers`.
std::set<std::string> CommonWrappers(const Sites& before, const Sites& after);

}  // namespace dowse::analysis
