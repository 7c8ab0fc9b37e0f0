#include "collector/heap/old_free_consumer.h"

#include <utility>

namespace dowse::collector {
namespace {

constexpr uint64_t kLongestWaitForReplacement = 100'000'000;
constexpr uint64_t kRestPerLearning = 100;
constexpr uint64_t kMostOldFrees = 1 << 20;  // An agent sends far fewer.

}  // namespace

bool OldFreeConsumer::Take(const wire::OldFreeRecord& record, const Origin& origin) {
  if (record.size.bytes() == 0 || ++taken_ > kMostOldFrees) return true;
  const OldFree free{origin.thread.owner, origin.stack, record.size, aggregator_.now_ns()};
  if (Place(free, /*may_wait=*/true)) return true;
  if (unmatched_stacks_.contains(free.stack) && !finder_.HasHolderOf(free, is_glibc())) {
    Count(finder_.FindBeside(free).value_or(free));
  } else {
    waiting_.push_back(free);
  }
  return true;
}

bool OldFreeConsumer::Place(const OldFree& free, bool may_wait) {
  const auto found = finder_.Find(free, is_glibc(), may_wait);
  if (found) Count(*found);
  return found.has_value();
}

void OldFreeConsumer::Count(const OldFree& free) {
  aggregator_.Allocate(heap_, /*address=*/heap_.samples, free.size,
                       aggregator_.CellFor(heap_, free.owner, free.stack));
}

void OldFreeConsumer::Settle(bool is_last) {
  if (waiting_.empty() && taken_ == taken_when_learned_) return;
  const uint64_t start_ns = clock_.Now();
  if (start_ns < next_learning_ns_ && (!is_last || waiting_.empty())) return;
  taken_when_learned_ = taken_;
  finder_.Learn(heap_);
  for (const OldFree& free : std::exchange(waiting_, {})) {
    const bool is_due = is_last || aggregator_.now_ns() > free.time_ns + kLongestWaitForReplacement;
    if (Place(free, /*may_wait=*/!is_due)) continue;
    if (is_due) {
      Count(finder_.FindBeside(free).value_or(free));
      unmatched_stacks_.insert(free.stack);
    } else {
      waiting_.push_back(free);
    }
  }
  next_learning_ns_ = start_ns + kRestPerLearning * (clock_.Now() - start_ns);
}

void OldFreeConsumer::CarryOver(const NewIds& ids) {
  // They hold the last file's ids.
  waiting_.clear();
  unmatched_stacks_.clear();
  finder_.Forget();
  next_learning_ns_ = 0;
  aggregator_.CarryOver(heap_, {}, ids);
}

void OldFreeConsumer::Close() {
  if (heap_.samples != 0) aggregator_.Close(heap_);
}

void OldFreeConsumer::Describe(capture::proto::Process& facts) const {
  facts.set_counts_replaced(header_.samples_old_frees != 0);
}

uint64_t OldFreeConsumer::held_bytes() const {
  return sizeof *this + waiting_.size() * sizeof(OldFree) + heap_.blocks.Measure().bytes;
}

}  // namespace dowse::collector
