// What one sample stands for.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>

#include "capture/ids.h"
#include "wire/records.h"

namespace dowse::collector {

struct Weight {
  capture::Estimate bytes;
  capture::Estimate blocks;

  // Sampling at interval R is the same as sampling twice, independently, at 2R. This is the weight
  // in either of those halves, and the chance that a sampled block is in both.
  capture::Estimate half;
  double chance_of_both = 1;

  // A large block that was all but certain to be recorded. It is no part of the noise.
  bool is_certain = false;
};

inline Weight ExactWeight(uint64_t bytes) {
  const auto size = static_cast<double>(static_cast<int64_t>(bytes));
  return {{size, 0}, {1, 0}, {size, 0}, 1, bytes >= wire::kLargeBlockBytes};
}

// Rounded to binary fractions, so that adding and later subtracting one leaves no residue.
inline capture::Estimate ScaledUp(double amount, double chance, double steps = 256) {
  const double value = amount / chance;
  const auto rounded = [=](double number) { return std::nearbyint(number * steps) / steps; };
  return {rounded(value), rounded(value * value * (1 - chance))};
}

inline Weight SampledWeight(uint64_t bytes, uint64_t interval) {
  // The agent sets the low bit too, which gives an empty block a chance.
  const double half_chance =
      -std::expm1(-static_cast<double>(bytes | 1U) / (2 * static_cast<double>(interval)));
  const double chance = half_chance * (2 - half_chance);
  const auto size = static_cast<double>(bytes);
  const capture::Estimate whole = ScaledUp(size, chance);
  const capture::Estimate blocks = ScaledUp(1, chance, 1 << 20);
  if (bytes >= std::max(4 * interval, wire::kLargeBlockBytes))
    return {whole, blocks, whole, 1, true};
  return {whole, blocks, ScaledUp(size, half_chance), half_chance / (2 - half_chance)};
}

inline double ChanceOf(uint64_t bytes, uint64_t interval) {
  return interval == 0
             ? 1
             : -std::expm1(-static_cast<double>(bytes | 1U) / static_cast<double>(interval));
}

// Keeping a sample with this chance gives one that is as if taken at the wider interval.
inline double ChanceToStay(wire::SampledSize size, uint64_t interval) {
  const uint64_t own = wire::IntervalBytes(size.interval());
  return own >= interval ? 1 : ChanceOf(size.bytes(), interval) / ChanceOf(size.bytes(), own);
}

inline Weight WeightOf(wire::SampledSize size) {
  const uint64_t interval = wire::IntervalBytes(size.interval());
  return interval == 0 ? ExactWeight(size.bytes()) : SampledWeight(size.bytes(), interval);
}

}  // namespace dowse::collector
