// Reads the source files that a capture names. The capture may be a stranger's.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "base/status.h"

namespace dowse::viewer {

// `roots` are canonical, and nothing outside them is read, also through links. A file that was
// built elsewhere is looked for under each root, by ever shorter ends of its path.
Result<std::string> ReadSource(const std::string& named,
                               const std::vector<std::filesystem::path>& roots);

}  // namespace dowse::viewer
