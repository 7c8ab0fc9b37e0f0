// Folded stacks, as flame graph tools read them: `root;...;leaf VALUE`.
#pragma once

#include <string_view>

#include "analysis/profile/profile.h"

namespace dowse::formats {
class CaptureBuilder;
}

namespace dowse::formats::folded {

// False, with errno set, if writing failed.
bool Export(const analysis::Profile& profile, int fd);

Status Import(std::string_view text, CaptureBuilder& builder);

}  // namespace dowse::formats::folded
