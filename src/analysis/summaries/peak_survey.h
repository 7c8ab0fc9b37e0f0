// A survey of the moment when a process's RSS was highest, whether or not one was taken then.
#pragma once

#include "analysis/measurement/surveys.h"

namespace dowse::analysis {

struct PeakSurvey {
  capture::proto::Survey survey;
  bool is_derived = false;  // From the nearest survey, and what was recorded between the two.
  double unexplained = 0;   // What the records left of the difference. It is part of `rest`.
};

// RSS often stays at its peak while the heap falls, and the peak is then where the heap was
// largest. There must be a survey. `heap_peak` is the process's stored one.
PeakSurvey SurveyOfPeak(const Scope& scope, capture::ProcessId process,
                        const ResidentHistory& history, double heap_peak);

}  // namespace dowse::analysis
