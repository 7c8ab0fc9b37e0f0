#pragma once

#include "wire/backend.h"

namespace dowse::api {

// Set before dowse_recording_flag is first raised.
extern const wire::Backend* backend;

void SendDefinitions();

}  // namespace dowse::api
