// The token that the daemon makes for itself when it is given none.
#pragma once

#include <string>

#include "base/status.h"

namespace dowse::fleet {

// Makes the file if it is missing. One that another user could have read or written is refused.
Result<std::string> ReadOrMakeToken(const std::string& path);

}  // namespace dowse::fleet
