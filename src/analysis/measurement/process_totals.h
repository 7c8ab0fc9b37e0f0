// Each process's figures over its whole life.
#pragma once

#include <vector>

#include "analysis/measurement/value_with_error.h"
#include "analysis/selection/scope.h"
#include "capture/model.h"

namespace dowse::analysis {

struct ProcessTotals {
  capture::Counters counters;
  capture::Times time;
  capture::Estimate stored_peak;
  double peak_doubt = 0;

  bool was_spike = false;

  // With sampling, the stored peak can come out below what was live at the end. To take the larger
  // would hide a spike and lean high, so a spike stands unless the difference is more than chance.
  bool PeaksAtEnd() const {
    const ValueWithError difference{{0, counters.live.variance + stored_peak.variance}};
    return counters.live.value > stored_peak.value + (was_spike ? difference.Error() : 0);
  }
  const capture::Estimate& peak() const { return PeaksAtEnd() ? counters.live : stored_peak; }
};

// How much higher than `bytes` another moment may have been.
double DoubtAbout(const capture::Peak& peak, double bytes, double interval);

Table<capture::ProcessId, ProcessTotals> TotalsByProcess(const Scope& scope);

// As a shell's child is, between its fork and its exec.
bool IsStub(const capture::proto::Process& facts, const ProcessTotals& totals);

// When its recording ended, or it began to exit.
uint64_t EndOf(const capture::Model& model, capture::ProcessId process);

// The scope's processes, highest peak first; or for a time metric, most CPU first.
std::vector<capture::ProcessId> RankByPeak(const Scope& scope,
                                           const Table<capture::ProcessId, ProcessTotals>& totals);

}  // namespace dowse::analysis
