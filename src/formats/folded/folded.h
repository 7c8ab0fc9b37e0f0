// Folded stacks, as flame graph tools read them: `root;...;leaf VALUE`.
#pragma once

#include "analysis/answer.h"

namespace dowse::formats {

// False, with errno set, if writing failed.
bool WriteFolded(const analysis::Answer& answer, int fd);

}  // namespace dowse::formats
