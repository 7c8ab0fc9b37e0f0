// Takes the time samples that a program makes by itself and hands to the API.
#pragma once

#include "collector/common/clock.h"
#include "collector/counting/consumer.h"
#include "collector/time/time_samples.h"
#include "wire/records.h"

namespace dowse::collector {

class SuppliedSampleConsumer final : public Consumer {
 public:
  SuppliedSampleConsumer(const Clock& clock, TimeSamples samples)
      : clock_(clock), samples_(samples) {}

  bool Take(const wire::SuppliedSampleRecord& record, const Origin& origin) {
    samples_.Add(samples_.CellFor(origin.thread.owner, origin.stack),
                 capture::proto::Samples::SUPPLIED, clock_.FromMonotonic(record.monotonic_ns),
                 record.duration_ns);
    return true;
  }

 private:
  const Clock& clock_;
  TimeSamples samples_;
};

}  // namespace dowse::collector
