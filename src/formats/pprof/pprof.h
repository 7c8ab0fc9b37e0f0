// Profiles for `go tool pprof` and the services that read its format.
#pragma once

#include <cstdint>
#include <string_view>

#include "analysis/profile/profile.h"

namespace dowse::formats {
class CaptureBuilder;
}

namespace dowse::formats::pprof {

// For a metric that Go has, it holds Go's sample types and can be merged with Go's profiles. For
// the others it holds all. False, with errno set, if writing failed.
bool Export(const analysis::Profile& profile, int fd);

// For a server that subtracts each profile of a process from the next. Alloy tells samples apart by
// their addresses and labels alone. So there are no labels, and each module and each kind of cut
// has a made-up place of its own, which is the same as long as `seed` is.
bool ExportScrape(const analysis::Profile& profile, uint64_t seed, int fd);

// A made-up place has this bit, which no real address has alone, and any of the others.
inline constexpr uint64_t kMadeUpBit = uint64_t{1} << 62U;
inline constexpr uint64_t kMadeUpPlaces = 0x1fff'ffff'0000'0000;

Status Import(std::string_view bytes, CaptureBuilder& builder);

}  // namespace dowse::formats::pprof
