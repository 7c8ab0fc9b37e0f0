#include "agent/sampling/sampled_set.h"

namespace dowse::agent {
namespace {

constexpr uint64_t kOneInsertion = uint64_t{1} << 32U;

void SetBits(std::atomic<uint64_t>& word, uint32_t bits) {
  uint64_t old = word.load(std::memory_order_relaxed);
  while (!word.compare_exchange_weak(old, (old | bits) + kOneInsertion)) {
  }
}

}  // namespace

void SampledSet::Start(Levels* empty_levels, MapZeroes map) {
  map_ = map;
  if (empty_levels != nullptr) levels_ = empty_levels;
  if (empty_levels == nullptr || !Prepare(0)) return HoldEverything();
  holds_everything_ = false;
  word_mask_ = filter_.size() - 1;
}

// The loser of a race wastes only address space.
bool SampledSet::Prepare(size_t level) {
  std::atomic<Bucket*>& buckets = levels_->buckets[level];
  Bucket* none = nullptr;
  if (buckets.load() == nullptr) {
    buckets.compare_exchange_strong(
        none, static_cast<Bucket*>(map_(sizeof(Bucket) << kBucketCountLogs[level])));
  }
  return buckets.load() != nullptr;
}

void SampledSet::Stop() {
  word_mask_ = 0;
  filter_[0] = 0;
}

void SampledSet::Clear(void (*discard)(void* pages, size_t bytes)) {
  discard(filter_.data(), sizeof filter_);
  for (size_t level = 0; levels_ != nullptr && level < kBucketCountLogs.size(); ++level) {
    if (Bucket* buckets = levels_->buckets[level])
      discard(buckets, sizeof(Bucket) << kBucketCountLogs[level]);
  }
  counted_ = 0;
}

void SampledSet::HoldEverything() {
  holds_everything_ = true;
  SetBits(filter_[0], UINT32_MAX);
  word_mask_ = 0;
}

SampledSet::Bucket& SampledSet::BucketOf(uint32_t bit, size_t level) const {
  Bucket* buckets = levels_->buckets[level].load(std::memory_order_acquire);
  // The first level keeps neighbours together, so a young heap touches little of it.
  if (level == 0)
    return buckets[(bit >> 2U ^ (bit >> 7U & 31U) ^ (bit >> 15U) * 37) %
                   (1U << kBucketCountLogs[0])];
  return buckets[bit * 0x9e3779b1U >> (32 - kBucketCountLogs[level])];
}

template <typename Visit>
void SampledSet::ForEachSlot(uint32_t bit, Visit visit) const {
  for (size_t level = 0; level < kBucketCountLogs.size(); ++level) {
    Bucket& bucket = BucketOf(bit, level);
    for (auto& slot : bucket.addresses) visit(slot, slot.load());
    if (!bucket.overflowed.load()) return;
  }
}

void SampledSet::InsertExactly(uintptr_t address) {
  const uint32_t bit = BitOf(address);
  for (size_t level = 0; level < kBucketCountLogs.size(); ++level) {
    Bucket& bucket = BucketOf(bit, level);
    for (auto& slot : bucket.addresses) {
      uintptr_t held = slot.load(std::memory_order_relaxed);
      if (held != 0 || !slot.compare_exchange_strong(held, address)) continue;
      SetBits(filter_[bit / 32], 1U << (bit % 32));
      if (IsCounted(address)) counted_.fetch_add(1, std::memory_order_relaxed);
      return;
    }
    if (level + 1 == kBucketCountLogs.size() || !Prepare(level + 1)) break;
    bucket.overflowed.store(true);
  }
  HoldEverything();
}

bool SampledSet::RemoveExactly(uintptr_t address) {
  if (levels_ == nullptr) return false;
  const uint32_t bit = BitOf(address);
  uint64_t word = filter_[bit / 32].load();
  uint64_t found = 0;
  bool bit_is_shared = false;
  ForEachSlot(bit, [&](std::atomic<uintptr_t>& slot, uintptr_t held) {
    if (held == address) {
      slot.store(0, std::memory_order_release);
      ++found;
    } else if (held != 0 && BitOf(held) == bit) {
      bit_is_shared = true;
    }
  });
  if (found != 0 && IsCounted(address)) counted_.fetch_sub(found, std::memory_order_relaxed);
  // If this loses a race the bit stays set, and the next free that it misleads clears it.
  if (!bit_is_shared && !holds_everything_.load()) {
    filter_[bit / 32].compare_exchange_strong(word, word & ~(uint64_t{1} << (bit % 32)));
  }
  return found != 0;
}

}  // namespace dowse::agent
