// The options, as agents and captures hold them.
#pragma once

#include "capture/capture.pb.h"
#include "collector/common/clock.h"
#include "collector/common/options.h"
#include "wire/session.h"

namespace dowse::collector {

uint64_t RandomWord();

// With a new socket name and secret.
wire::Config ConfigFor(const Options& options, const Clock& clock);
capture::proto::Start StartFor(const Options& options, const Clock& clock);

}  // namespace dowse::collector
