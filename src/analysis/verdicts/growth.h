// Decides whether a series of live bytes keeps rising.
//
// What counts is the floor: at each moment, the least that is held from then on. Memory that is
// given back never raises it, so saw-teeth do not. The floor must rise in each quarter of a window
// that reaches the end, which rules out single steps, and not ever more slowly, which rules out a
// warm-up.
#pragma once

#include <cstdint>
#include <optional>
#include <span>

#include "analysis/measurement/value_with_error.h"

namespace dowse::analysis {

inline constexpr uint64_t kShortestGrowth = 150'000'000;

// Thousands of sites are tested, so the usual 95% would accuse some by chance.
inline constexpr double kErrorBars = 1.8;

// The level holds until the next point.
struct Level {
  uint64_t time_ns = 0;
  capture::Estimate live;
  double allocated = 0;  // So far.
};

struct Span {
  uint64_t from_ns = 0;
  uint64_t to_ns = 0;

  uint64_t length() const { return to_ns - from_ns; }
};

struct Growth {
  Span span;
  ValueWithError rise;
  bool is_doubling = false;  // As a vector grows, in ever rarer and larger steps.

  double BytesPerSecond() const { return rise.value() * 1e9 / static_cast<double>(span.length()); }
};

Level LevelAt(std::span<const Level> series, uint64_t time_ns);

// Its variance allows for the blocks that both have.
ValueWithError RiseBetween(const Level& first, const Level& last);

// For a process that exited: the last moment before it only gave memory back.
uint64_t EndOfWork(std::span<const Level> series, Span life);

// A service whose load has stopped has not levelled off. Up to a third of its life is left out.
uint64_t StartOfIdleness(std::span<const Level> series, Span life);

// A rise in several steps to double or more, which may still fall short of growth.
std::optional<Growth> RiseIn(std::span<const Level> series, Span life);

std::optional<Growth> GrowthIn(std::span<const Level> series, Span life);

}  // namespace dowse::analysis
