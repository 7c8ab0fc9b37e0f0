// Sets dowse's own process up for recording.
#pragma once

namespace dowse::cli {

// If we were started without them, our own files would otherwise take these numbers.
void OccupyStandardDescriptors();

// Call these before any thread starts.
void RaiseOwnLimits();
void TuneMallocForOneRecording();

}  // namespace dowse::cli
