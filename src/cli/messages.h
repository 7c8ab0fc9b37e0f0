// What dowse itself has to say. It goes to standard error, one line each.
#pragma once

#include <string_view>

#include "base/status.h"

namespace dowse::cli {

void PrintNote(std::string_view text);
void PrintWarning(std::string_view text);
void PrintError(const Status& status);

// An answer, on the other hand, goes to standard output.
Status Print(std::string_view text);

}  // namespace dowse::cli
