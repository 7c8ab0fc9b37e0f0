// What the collector has been told of an interpreter's frames and code. All zeros is nothing.
#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>

#include "agent/system.h"
#include "wire/interpreter.h"

namespace dowse::agent {

// For one writer.
struct SentFrames {
  using Frames = std::array<wire::InterpretedFrame, wire::kMaxInterpretedFrames>;

  uint64_t stamp;  // Changes with the session, and whenever an address may come to mean other code.
  size_t depth;
  std::atomic<bool> is_reading;               // The interpreter's memory.
  std::array<uint64_t, 1024> readable_pages;  // Each with the count of unmappings as it was found.
  Frames frames;                              // Outermost first.
  Frames found;                               // Innermost first.
};

// The code objects that have been described, and not freed since. One that is pushed out is only
// described again.
class alignas(kLargestPageBytes) SentCodes {
 public:
  bool Has(uint64_t code) const {
    for (const auto& slot : buckets_[BucketOf(code)]) {
      if (slot.load(std::memory_order_acquire) == code) return true;
    }
    return false;
  }

  void Add(uint64_t code, uint64_t random) {
    Bucket& bucket = buckets_[BucketOf(code)];
    for (auto& slot : bucket) {
      if (slot.load(std::memory_order_relaxed) == 0) return slot.store(code);
    }
    bucket[random % bucket.size()] = code;
  }

  void Remove(uint64_t code) {
    for (auto& slot : buckets_[BucketOf(code)]) {
      if (slot.load(std::memory_order_relaxed) == code) slot = 0;
    }
  }

 private:
  using Bucket = std::array<std::atomic<uint64_t>, 8>;
  static constexpr unsigned kBucketCountLog = 11;

  static size_t BucketOf(uint64_t code) {
    return code * 0x9e3779b97f4a7c15 >> (64 - kBucketCountLog);
  }

  std::array<Bucket, 1U << kBucketCountLog> buckets_{};
};

}  // namespace dowse::agent
