// Warnings about the capture as a whole, whatever is selected.
#pragma once

#include <vector>

#include "analysis/warnings/warning.h"
#include "capture/model.h"

namespace dowse::analysis {

void WarnOfFile(const capture::Model& model, std::vector<Warning>& warnings);
void WarnOfSysprof(const capture::proto::End& end, std::vector<Warning>& warnings);

// Call it last. A file that dowse exported has warnings that its facts give rise to again, and
// those are not repeated.
void WarnOfImport(const capture::proto::Import& import, std::vector<Warning>& warnings);

}  // namespace dowse::analysis
