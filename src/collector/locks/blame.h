// Divides a wait among those who held the lock meanwhile. wire/lock_records.h says which waits and
// releases are known.
//
// A release stands for the points since the one before it. The time that a woken thread takes to
// run, after the last release, goes to that release too. So the shares always add up to the wait.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <cstdint>
#include <functional>
#include <optional>
#include <vector>

#include "collector/counting/aggregator.h"
#include "wire/lock_records.h"

namespace dowse::collector {

class Blame {
 public:
  struct Share {
    std::optional<CellKey> holder;  // Nothing if no release has told.
    double part;                    // Of the whole wait.
    double variance = 0;            // In ticks, squared.
  };

  struct Division {
    double ticks;  // What the wait stands for, and the variance of that.
    double variance;
    std::vector<Share> shares;  // Only the last may have no holder.
  };

  void AddRelease(const wire::LockMoment& moment, const CellKey& holder);

  // `is_held_still` says that the present holder has a share, and is not known yet.
  Division Divide(uint64_t start, const wire::LockMoment& end, bool is_held_still);

  void ChangeHolders(const std::function<CellKey(const CellKey&)>& change);

  uint64_t held_bytes() const { return (locks_.size() + kept_) * 64; }

 private:
  struct Release {
    uint64_t time;
    uint64_t until;  // The end of what its points stand for.
    uint64_t period;
    CellKey holder;
    double sampled = 0;
  };
  struct History {
    std::vector<Release> releases;
    uint64_t last_point = 0;
    double sampled = 0;
  };

  void ForgetOlderHalf(uint64_t now);

  absl::flat_hash_map<uint64_t, History> locks_;
  size_t kept_ = 0;
  size_t added_ = 0;  // Since `halved_at_`.
  uint64_t halved_at_ = 0;
};

}  // namespace dowse::collector
