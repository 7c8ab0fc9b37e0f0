// Says which stack's blocks have taken the place of an old block that was freed.
//
// It must be one that holds blocks of that size, and more of them than it has been said to replace.
// Among those, one that has freed some of its own is taken for a cache, and then one that is called
// from nearer the free is preferred. What is still undecided is shared out by lot.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <cstdint>
#include <optional>
#include <random>
#include <utility>
#include <vector>

#include "collector/counting/aggregator.h"

namespace dowse::collector {

struct OldFree {
  Owner owner;
  capture::StackId stack;
  wire::SampledSize size;
  uint64_t time_ns;
};

class ReplacementFinder {
 public:
  ReplacementFinder(const ProcessHeap& heap, const Aggregator& aggregator,
                    const capture::StackTree& tree)
      : heap_(heap), aggregator_(aggregator), tree_(tree), start_ns_(aggregator.now_ns()) {}

  // Looks at the live blocks, which takes time in proportion to them. `replaced` has the earlier
  // answers.
  void Learn(const ProcessHeap& replaced);
  void Forget() { holders_.clear(); }

  // Gives the free as its replacement's: with that stack, and with the size that was requested.
  // If the likeliest holder seems to have no room, `may_wait` keeps it from going to another.
  std::optional<OldFree> Find(const OldFree& free, bool is_glibc, bool may_wait);

  // If so and none has room, it may have by the next look.
  bool HasHolderOf(const OldFree& free, bool is_glibc) const;

  // Failing that: a holder of any size that allocates in the very function that freed.
  std::optional<OldFree> FindBeside(const OldFree& free);

 private:
  struct Holder {
    // Its bytes in blocks of such sizes, or a guess if it has both smaller and larger ones.
    double BytesBetween(uint64_t least, uint64_t most) const;

    Owner owner;
    capture::StackId stack{};
    bool turns_over = false;
    double bytes = 0;
    double variance = 0;
    double replaced = 0;
    std::vector<std::pair<uint64_t, double>> sizes;  // Rising, with the bytes up to and with each.
  };

  const ProcessHeap& heap_;
  const Aggregator& aggregator_;
  const capture::StackTree& tree_;
  const uint64_t start_ns_;
  uint64_t learned_ns_ = 0;
  std::vector<Holder> holders_;
  std::minstd_rand random_{start_ns_ + 1};
};

}  // namespace dowse::collector
