// A snapshot's paths as a tree, each with all that it retains.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "analysis/profile/profile.h"

namespace dowse::analysis {

struct Retainer {
  std::string name;
  bool is_type = false;  // Or else a root or a field.
  double own_bytes = 0;
  double blocks = 0;               // Its own.
  double retained = 0;             // With its children's.
  std::vector<uint32_t> children;  // The largest first.
};

// The first is the top, whose children are the roots. Roots of one name are one.
std::vector<Retainer> RetainersOf(const Profile& profile);

// The sums over a snapshot's arenas.
capture::proto::Snapshot::Arena TotalOf(const capture::proto::Snapshot& snapshot);

struct ResidentShare {
  const char* key;
  const char* title;
  uint64_t bytes;
};
std::vector<ResidentShare> ResidentSharesOf(const capture::proto::Snapshot& snapshot);

}  // namespace dowse::analysis
