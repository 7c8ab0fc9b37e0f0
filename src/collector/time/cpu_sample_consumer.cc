#include "collector/time/cpu_sample_consumer.h"

#include <algorithm>

#include "process/threads.h"

namespace dowse::collector {

namespace proto = capture::proto;

bool CpuSampleConsumer::Take(const wire::CpuSampleRecord& record, const Origin& origin) {
  if (!origin.thread.is_chosen) return true;
  origin.thread.last_stack = origin.stack;
  samples_.Add(samples_.CellFor(origin.thread.owner, origin.stack), proto::Samples::CPU,
               samples_.now_ns(), record.cpu_ns);
  sampled_ns_ += record.cpu_ns;
  return true;
}

void CpuSampleConsumer::ReadCpuClock() {
  if (options_.cpu_period_ns != 0)
    cpu_clock_ns_ = process::CpuNanosecondsOf(pid_).value_or(cpu_clock_ns_);
}

void CpuSampleConsumer::EndFile() {
  if (options_.cpu_period_ns == 0 || !options_.threads.empty()) return;
  const uint64_t last_ns = std::max<uint64_t>(cpu_clock_ns_, header_.last_cpu_ns);
  const uint64_t known_ns = header_.first_cpu_ns + sampled_ns_;
  const bool is_corrupt = header_.closed != 0 || header_.magic != wire::kHeaderMagic;
  if (last_ns <= known_ns || is_corrupt) return;
  const capture::StackId stack = samples_.Marked(proto::CUT_NOT_SAMPLED);
  samples_.Add(samples_.CellFor(threads_.Find(0, "[any thread]")->owner, stack),
               proto::Samples::NOT_SAMPLED, samples_.now_ns(), last_ns - known_ns);
  sampled_ns_ += last_ns - known_ns;
}

}  // namespace dowse::collector
