// Files that dowse can name but does not read. Each error says what to do instead, and completes a
// sentence that starts with the file's name.
#pragma once

#include <string_view>

#include "base/status.h"

namespace dowse::formats {

// By the first bytes.
Status RefuseKnownBinary(std::string_view bytes);

// By the first lines. Ask only about text that is not folded stacks, whose names may be anything.
Status RefuseKnownText(std::string_view text);

}  // namespace dowse::formats
