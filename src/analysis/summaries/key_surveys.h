// Surveys of the moments that matter in a process's life, whether or not one was taken then.
#pragma once

#include <optional>

#include "analysis/measurement/surveys.h"

namespace dowse::analysis {

struct KeySurvey {
  capture::proto::Survey survey;
  bool is_derived = false;  // From the nearest survey, and what was recorded between the two.
  double unexplained = 0;   // What the records left of the difference. It is part of `rest`.
};

// RSS often stays at its peak while the heap falls, and the peak is then where the heap was
// largest. There must be a survey. `heap_peak` is the process's stored one.
KeySurvey SurveyOfPeak(const Scope& scope, capture::ProcessId process,
                       const ResidentHistory& history, double heap_peak);

// Of the time after that peak when RSS stayed high though the heap had halved, if it was a good
// part of the process's life. A heap that is freed on the way out does not count.
std::optional<KeySurvey> SurveyOfAftermath(const capture::Model& model, capture::ProcessId process,
                                           const ResidentHistory& history,
                                           const capture::proto::Survey& peak);

}  // namespace dowse::analysis
