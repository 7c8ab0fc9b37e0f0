// Says what the scans for lost blocks could and could not see.
#pragma once

#include "analysis/verdicts/verdicts.h"

namespace dowse::analysis {

// The first is known to be so, and the second only cannot be ruled out.
bool MissesFrees(const capture::proto::Process& facts);
bool MayMissFrees(const capture::proto::Process& facts);

// Adds the blind spots and their warnings, and sets `lost` to zero if any process was scanned.
void DescribeCoverage(const Scope& scope, Verdicts& verdicts);

}  // namespace dowse::analysis
