#include "analysis/warnings/warnings.h"

#include "analysis/warnings/capture_warnings.h"
#include "analysis/warnings/generated_code.h"
#include "analysis/warnings/measurement_warnings.h"
#include "analysis/warnings/process_warnings.h"
#include "analysis/warnings/unseen_memory.h"

namespace dowse::analysis {

std::vector<Warning> WarningsFor(const Scope& scope, const Measurement& measurement,
                                 const Gaps& gaps) {
  std::vector<Warning> warnings;
  WarnOfFile(scope.model(), warnings);
  if (InfoOf(measurement.metric).source == MetricInfo::Source::kHeap)
    WarnOfUnseenMemory(scope, warnings);
  WarnOfProcesses(scope, warnings);
  WarnOfSysprof(scope.model().end, warnings);
  WarnOfMeasurement(scope, measurement, gaps, warnings);
  WarnOfGeneratedCode(scope, measurement, warnings);
  WarnOfImport(scope.model().start.import(), warnings);
  return warnings;
}

}  // namespace dowse::analysis
