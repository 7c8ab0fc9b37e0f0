// Writes files so that a name always leads to the whole of either the old one or the new one.
#pragma once

#include <functional>
#include <string>

#include "base/status.h"

namespace dowse {

// `write` returns false, with errno set, on failure. Links are followed, and the old file's mode
// and owner are kept. "-" is standard output; it, pipes and devices are simply written to.
Status WriteOutput(const std::string& name, const std::function<bool(int fd)>& write);

}  // namespace dowse
