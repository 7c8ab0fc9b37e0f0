#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace dowse::snapshot {

// A C++ or Rust type as people write it, without default arguments and the library's inner paths.
std::string PlainTypeName(std::string_view name);

// Those between the first '<' and its partner.
std::vector<std::string_view> TemplateArgumentsOf(std::string_view name);

}  // namespace dowse::snapshot
