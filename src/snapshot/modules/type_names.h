#pragma once

#include <string_view>
#include <vector>

#include "base/short_names.h"

namespace dowse::snapshot {

// Those between the first '<' and its partner.
std::vector<std::string_view> TemplateArgumentsOf(std::string_view name);

}  // namespace dowse::snapshot
