// What one process has told LeakSanitizer: the blocks to ignore, and its own suppressions.
//
// Hints are kept with their times, and matched against the live blocks only now and then. So an
// allocation or a free costs nothing more.
#pragma once

#include <absl/container/btree_map.h>
#include <absl/container/flat_hash_map.h>

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "collector/counting/consumer.h"
#include "wire/records.h"

namespace dowse::collector {

class LeakHints final : public Consumer {
 public:
  LeakHints(const ProcessHeap& heap, const Aggregator& aggregator)
      : heap_(heap), aggregator_(aggregator) {}

  bool Take(const wire::LeakHintRecord& record, const Origin& origin);

  // The addresses of the live blocks that are to be ignored, in order.
  std::vector<uint64_t> IgnoredBlocks();

  void set_suppressions(std::string text) { suppressions_ = std::move(text); }

  void EndFile() override { Settle(); }
  void CarryOver(const NewIds& ids) override;
  void Describe(capture::proto::Process& facts) const override {
    facts.set_own_suppressions(suppressions_);
  }
  uint64_t held_bytes() const override { return 2 * sizeof(Span) * (marks_.size() + unsettled_); }

 private:
  static constexpr size_t kFewestBetweenSettlings = 64 << 10;

  struct Span {
    uint64_t from_ns;
    uint64_t to_ns;
  };
  // When a thread had the checks disabled. The last span is open while `depth` is not zero.
  struct Disabled {
    bool Covers(uint64_t time_ns) const;

    uint64_t depth = 0;
    std::vector<Span> spans;
  };

  // Turns all hints into one mark at the start of each live block that they apply to.
  void Settle();
  bool IsMarked(uint64_t start, const Block& block) const;

  const ProcessHeap& heap_;
  const Aggregator& aggregator_;
  // From an address to a time. A block that was allocated there later is another.
  absl::btree_map<uint64_t, uint64_t> marks_;
  absl::flat_hash_map<capture::ThreadId, Disabled> disabled_;
  size_t unsettled_ = 0;
  size_t most_unsettled_ = kFewestBetweenSettlings;
  std::string suppressions_;
};

}  // namespace dowse::collector
