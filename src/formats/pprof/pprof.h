// Profiles for `go tool pprof` and the services that read its format.
#pragma once

#include <string_view>

#include "analysis/profile/profile.h"

namespace dowse::formats {
class CaptureBuilder;
}

namespace dowse::formats::pprof {

// For a metric that Go has, it holds Go's sample types and can be merged with Go's profiles. For
// the others it holds all. False, with errno set, if writing failed.
bool Export(const analysis::Profile& profile, int fd);

Status Import(std::string_view bytes, CaptureBuilder& builder);

}  // namespace dowse::formats::pprof
