// The changes of the tick in progress, one row for each cell that has any.
#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <random>
#include <vector>

#include "capture/capture.pb.h"
#include "capture/ids.h"

namespace dowse::capture {

// Most rows have one size and one lifetime, so the full array is made only for the others.
class Histograms {
 public:
  void Add(uint32_t bucket, double blocks) {
    if (all_ != nullptr) [[likely]] {
      (*all_)[bucket] += static_cast<float>(blocks);
    } else {
      AddToFew(bucket, static_cast<float>(blocks));
    }
  }

  // Fractions are rounded at random, which keeps sums unbiased.
  void Write(proto::Tick& tick, std::minstd_rand& random) const;

 private:
  void AddToFew(uint32_t bucket, float blocks);

  struct Bucket {
    uint32_t index;
    float blocks;
  };
  std::array<Bucket, 4> few_{};
  std::unique_ptr<std::array<float, kBucketCount>> all_;
};

struct TickRow {
  CellId cell;
  Counters counters;
  Histograms histograms;
};

void WriteRows(const std::vector<TickRow>& rows, std::minstd_rand& random, proto::Tick& tick);

}  // namespace dowse::capture
