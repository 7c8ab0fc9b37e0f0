#pragma once

#include "wire/backend.h"

namespace dowse::api {

inline constexpr uintptr_t kSyntheticAddresses = uintptr_t{0xe} << 59U;

// Set before dowse_recording_flag is first raised.
extern const wire::Backend* backend;

void SendDefinitions();

}  // namespace dowse::api
