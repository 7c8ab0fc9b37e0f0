// The page itself, whose script and style are built into dowse.
#pragma once

#include <string>
#include <string_view>

namespace dowse::viewer {

// Without a bundle, it asks the server that it came from.
std::string MakePage(std::string_view bundle = "", std::string_view baseline = "");

}  // namespace dowse::viewer
