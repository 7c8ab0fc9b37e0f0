// Finds a program's own wrappers, pools and string types: functions that allocate for whoever
// calls.
//
// Such a function has many callers and much of the memory, and its blocks' sizes depend on the
// caller. It may also be the caller of a site that is only its inner part.
#pragma once

#include <set>
#include <string>

#include "capture/model.h"

namespace dowse::analysis {

class Sites;

// Among the functions that `sites` does not pass over yet.
std::set<std::string> FindWrappers(const capture::Model& model, const Sites& sites);

// A hint, and no more: `AllocateTable` may well be the place to look at.
bool SoundsLikeAllocator(const std::string& function);

}  // namespace dowse::analysis
