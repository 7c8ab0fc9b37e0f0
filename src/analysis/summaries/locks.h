// Waits by the lock that they were for.
#pragma once

#include <cstddef>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "analysis/profile/profile.h"
#include "analysis/stacks/callers.h"

namespace dowse::analysis {

struct LockName {
  std::string text;
  std::optional<Place> place;  // Of the site that the text speaks of.
  bool is_by_use = false;      // Neither its variable nor its block is known.
};

class LockNames {
 public:
  explicit LockNames(const Profile& profile);

  // `user` is a stack that takes it, for a lock that has no other name.
  LockName Of(capture::LockId lock, capture::StackId user) const;

 private:
  const capture::Model& model_;
  Sites sites_;
  std::map<std::string, std::set<uint64_t>> offsets_;  // By variable.
};

std::string_view NameOf(capture::proto::Lock::Kind kind);

// All the locks of one name.
struct LockRow {
  LockName name;
  capture::proto::Lock::Kind kind{};
  size_t locks = 0;
  ValueWithError figure;
  double waits = 0;
  double p99_ns = 0;
  double longest_ns = 0;         // Of those that were sampled.
  std::optional<Caller> holder;  // The site with the most blame.
};

// The measurement must be of locks. The largest row comes first.
std::vector<LockRow> ByLock(const Profile& profile, const Measurement& measurement);

}  // namespace dowse::analysis
