// Wall time by what the threads were doing.
//
// A thread is *idle* while it waits for another to give it work or to end. Pools do so nearly all
// the time, which says nothing of why a program is slow, so that time is listed apart.
#pragma once

#include <cstddef>
#include <string_view>
#include <vector>

#include "analysis/summaries/breakdown.h"

namespace dowse::analysis {

struct WallRow : SiteRow {
  std::string_view kind;  // "running", or the name of a wait.
  bool is_idle = false;
};

struct ThreadRow {
  capture::ThreadId thread{};
  double running = 0;
  double runnable = 0;
  double blocked = 0;
  double idle = 0;             // Part of `blocked`.
  std::string_view main_wait;  // Empty if it was never blocked.

  double total() const { return running + runnable + blocked; }
};

class WallTimes {
 public:
  WallTimes(const capture::Model& model, const Measurement& wall);

  // Idle rows come last. Time on a CPU has a row for each function, and a wait for each line.
  std::vector<WallRow> BySite(const Sites& sites) const;

  // Those with the most time that is not idle come first.
  std::vector<ThreadRow> ByThread() const;

  Measurement WithoutIdling() const;

  std::string_view KindOf(capture::CellId cell) const;
  bool IsIdle(capture::CellId cell) const;

 private:
  template <typename Keeps>
  Measurement Part(Keeps keeps) const;

  const capture::Model& model_;
  const Measurement& wall_;
  std::vector<bool> polls_idly_;  // By thread.
};

}  // namespace dowse::analysis
