// Takes one process's CPU samples, and holds their sum against the kernel's count.
#pragma once

#include <sys/types.h>

#include <cstdint>

#include "collector/common/options.h"
#include "collector/counting/consumer.h"
#include "collector/time/time_samples.h"
#include "wire/records.h"
#include "wire/shared_memory.h"

namespace dowse::collector {

class CpuSampleConsumer final : public Consumer {
 public:
  CpuSampleConsumer(pid_t pid, const Options& options, const wire::Header& header,
                    ThreadTable& threads, TimeSamples samples)
      : pid_(pid), options_(options), header_(header), threads_(threads), samples_(samples) {}

  bool Take(const wire::CpuSampleRecord& record, const Origin& origin);

  // For want of a hook's word on it, call this as late as the process is still this image.
  void ReadCpuClock();

  // Short threads, the end of each thread and sandboxes all use CPU time that no sample stands for.
  // This adds it.
  void EndFile() override;

 private:
  pid_t pid_;
  const Options& options_;
  const wire::Header& header_;
  ThreadTable& threads_;
  TimeSamples samples_;
  uint64_t sampled_ns_ = 0;
  uint64_t cpu_clock_ns_ = 0;
};

}  // namespace dowse::collector
