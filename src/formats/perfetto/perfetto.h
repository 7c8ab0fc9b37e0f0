// Traces for Perfetto's UI and trace processor.
#pragma once

#include <string_view>

#include "analysis/profile/profile.h"

namespace dowse::formats {
class CaptureBuilder;
class Unpacker;
}  // namespace dowse::formats

namespace dowse::formats::perfetto {

// It needs Detail::kEveryTick. False, with errno set, if writing failed.
bool Export(const analysis::Profile& profile, bool every_heap, int fd);

// The heap profiles of any trace, and all of one that dowse exported.
Status Import(std::string_view bytes, Unpacker& unpacker, CaptureBuilder& builder);

}  // namespace dowse::formats::perfetto
