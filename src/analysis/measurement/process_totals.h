// Each process's figures over its whole life.
#pragma once

#include <vector>

#include "analysis/selection/scope.h"
#include "capture/model.h"

namespace dowse::analysis {

struct ProcessTotals {
  capture::Counters counters;
  capture::Times time;
  capture::Estimate stored_peak;
  double peak_doubt = 0;

  // With sampling, the stored peak can come out below what was live at the end.
  bool PeaksAtEnd() const { return counters.live.value > stored_peak.value; }
  const capture::Estimate& peak() const { return PeaksAtEnd() ? counters.live : stored_peak; }
};

// How much higher than `bytes` another moment may have been.
double DoubtAbout(const capture::Peak& peak, double bytes, double interval);

Table<capture::ProcessId, ProcessTotals> TotalsByProcess(const Scope& scope);

// When its recording ended, or it began to exit.
uint64_t EndOf(const capture::Model& model, capture::ProcessId process);

// The scope's processes, highest peak first; or for a time metric, most CPU first.
std::vector<capture::ProcessId> RankByPeak(const Scope& scope,
                                           const Table<capture::ProcessId, ProcessTotals>& totals);

}  // namespace dowse::analysis
