// Captures for Sysprof, from 3.46 on.
#pragma once

#include <string_view>

#include "analysis/profile/profile.h"

namespace dowse::formats {
class CaptureBuilder;
class Unpacker;
}  // namespace dowse::formats

namespace dowse::formats::sysprof {

// It needs Detail::kEveryTick. False, with errno set, if writing failed.
bool Export(const analysis::Profile& profile, int fd);

Status Import(std::string_view bytes, Unpacker& unpacker, CaptureBuilder& builder);

}  // namespace dowse::formats::sysprof
