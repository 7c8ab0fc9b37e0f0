// Which of a process's stacks have samples of their own in its heap profiles, and what those said.
//
// Alloy subtracts each sample's allocations from those of the last profile that had the sample, and
// we do not know which profiles it saw. So no count may ever fall, or move between samples:
//
//  - A stack that has once had its allocations shown keeps its sample for good.
//  - One that gets a sample late counts from the profile before. The remainder keeps what it had.
//  - Live bytes are no running total, so they go to the heaviest stacks of the moment.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <cstdint>
#include <vector>

#include "analysis/selection/metric.h"
#include "fleet/scrape.h"
#include "fleet/stack_catalog.h"
#include "fleet/tally.h"

namespace dowse::fleet {

class ServedTotals {
 public:
  // Of that process, for as long as it is recorded. Call it only in a visit by the tracker.
  static ServedTotals& Of(const ProcessTally& process);

  explicit ServedTotals(uint64_t seed) : seed_(seed) {}

  // Differs between recordings, whose counts each start from zero.
  uint64_t seed() const { return seed_; }

  void AddTo(Scrape& scrape, const capture::Model& model, const ProcessTally& process);

 private:
  struct Counts {
    double bytes = 0;
    double blocks = 0;

    static Counts In(const Amounts& amounts);
    Counts& operator+=(const Counts& other);
    Counts Above(const Counts& other) const;
    Amounts With(Amounts amounts) const;
  };
  struct Current {
    capture::StackId stack;
    Amounts amounts;
    Counts rise;  // Since the last profile.
    bool is_shown = false;
  };
  struct Shown {
    uint64_t key;
    capture::StackId stack;  // In `catalog_`.
    Counts counts;
  };
  using CurrentStacks = absl::flat_hash_map<uint64_t, Current>;

  CurrentStacks CatchUp(const capture::Model& model, const ProcessTally& process);
  Counts Admit(Scrape& scrape, const capture::Model& model, const Amounts& total,
               CurrentStacks& stacks);
  static void AddLive(Scrape& scrape, const capture::Model& model, CurrentStacks& stacks);

  uint64_t seed_;
  uint64_t instance_ = 0;
  Counts last_total_;
  absl::flat_hash_map<uint64_t, Counts> last_;           // What the tally had, by the stack's key.
  StackCatalog catalog_{StackCatalog::Names::kLeftOut};  // The tally may forget a stack.
  std::vector<Shown> shown_;
  Counts remainder_;
};

// What rose between two moments of one instance. It stands alone, so it has the heaviest stacks.
void AddRise(Scrape& scrape, const capture::Model& model, const ProcessTally& before,
             const ProcessTally& now, analysis::Metric metric);

}  // namespace dowse::fleet
