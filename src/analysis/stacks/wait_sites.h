// The code between a user's line and its wait: libc, the C++ library, and wrappers of locks.
#pragma once

#include "analysis/stacks/places.h"

namespace dowse::analysis {

bool IsPlumbingOfWaits(const Place& place);

}  // namespace dowse::analysis
