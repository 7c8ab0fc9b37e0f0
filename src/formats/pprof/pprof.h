// A gzipped heap profile for `go tool pprof` and the services that read its format.
#pragma once

#include "analysis/answer.h"

namespace dowse::formats {

// It holds every metric; the answer's is shown by default. False, with errno set, if writing
// failed.
bool WritePprof(const analysis::Answer& answer, int fd);

}  // namespace dowse::formats
