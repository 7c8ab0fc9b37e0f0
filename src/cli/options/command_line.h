// Parses the command line and runs its command. Only this folder includes CLI11, which is slow to
// compile.
#pragma once

#include <string>
#include <vector>

namespace dowse::cli {

// `words` are those after the program's name. Returns the exit status.
int RunCommandLine(std::vector<std::string> words);

}  // namespace dowse::cli
