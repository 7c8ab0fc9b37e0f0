// Measures what one recording costs, and carries out the remedies that lower it. It belongs to the
// collector's thread.
#pragma once

#include <atomic>
#include <cstdint>
#include <ctime>
#include <functional>
#include <memory>
#include <string>

#include "collector/guardrails/guardrail_policy.h"
#include "collector/session/session.h"

namespace dowse::collector {

class CostControl {
 public:
  CostControl(Session& session, std::function<void(const std::string&)> warn);

  Usage Measure();

  // Any but kEnd.
  void Apply(const Remedy& remedy);

 private:
  // What the namer's thread tells. It may outlive this.
  struct FromNamer {
    std::atomic<clockid_t> cpu_clock = 0;  // No thread's clock is zero.
    std::atomic<uint64_t> remedies_done = 0;
  };

  uint64_t CpuNanoseconds();
  void MeasurePipelines();
  uint64_t BytesThatRotationFrees();
  void EndFile();
  void Forget(const std::string& why);
  void Thin(const Remedy& remedy);
  void ShedNames();
  uint64_t IntervalThatKeeps(double share) const;
  void Coarsen(uint64_t interval, const std::string& why);

  Session& session_;
  CaptureOutput& output_;
  std::function<void(const std::string&)> warn_;
  std::shared_ptr<FromNamer> from_namer_ = std::make_shared<FromNamer>();
  LiveBlocks::Footprint blocks_;
  uint64_t other_pipeline_bytes_ = 0;
  uint64_t next_measure_ns_ = 0;
  uint64_t next_warning_ns_ = 0;
};

}  // namespace dowse::collector
