// LD_PRELOAD has no way to quote a space, colon or dollar sign, so such a path needs a link.
//
// The link stays, since descendants that outlive us still name it. If it is removed and another
// user can put a library in its place, they run that user's code.
#pragma once

#include <filesystem>
#include <string>

#include "base/status.h"

namespace dowse::cli {

bool IsFitForPreload(const std::string& path);

// A path to the agent that is fit, and that no other user can make.
Result<std::string> LinkWithPlainName(const std::filesystem::path& agent);

}  // namespace dowse::cli
