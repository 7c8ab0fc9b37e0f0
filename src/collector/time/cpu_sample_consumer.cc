// The part of a Pipeline that accounts for time.
#include <algorithm>

#include "collector/processes/pipeline.h"
#include "process/threads.h"

namespace dowse::collector {

namespace proto = capture::proto;

void Pipeline::BookCpuSample(Stream& stream, uint64_t nanoseconds) {
  Thread& thread = *stream.thread;
  if (!thread.is_chosen) return;
  thread.last_stack = stream.sample_stack;
  ledger_.event_log.AddSample(ledger_.aggregator.CellFor(account_, thread.owner, stream.sample_stack),
                              proto::Samples::CPU, static_cast<int64_t>(ledger_.aggregator.now_ns()),
                              nanoseconds);
  sampled_cpu_ns_ += nanoseconds;
}

void Pipeline::SampleWall() {
  if (end_time_ || is_corrupt_) return;
  if (!wall_) {
    wall_.emplace(ledger_, pid_, account_, threads_,
                  [this](std::span<const unwind::Frame> found, proto::Cut cut) {
                    std::vector<capture::FrameId> frames;
                    for (const unwind::Frame& frame : found) frames.push_back(FrameOf(frame));
                    if (!ledger_.options.leaf_only || frames.empty()) return StackOf(cut, frames);
                    frames.resize(1);
                    return StackOf(proto::CUT_NONE, frames);
                  });
  }
  wall_->Look(modules_);
}

void Pipeline::ReadCpuClock() {
  if (ledger_.options.cpu_period_ns != 0 && !is_corrupt_)
    cpu_clock_ns_ = process::CpuNanosecondsOf(pid_).value_or(cpu_clock_ns_);
}

// Short threads, the end of each thread and sandboxes all use CPU time that no sample stands for.
void Pipeline::CloseTime() {
  if (wall_) wall_->Close();
  if (!end_time_) ReadCpuClock();
  if (ledger_.options.cpu_period_ns == 0 || !ledger_.options.threads.empty() || is_corrupt_) return;
  const uint64_t last_ns = std::max<uint64_t>(cpu_clock_ns_, header().last_cpu_ns);
  const uint64_t accounted_ns = header().first_cpu_ns + sampled_cpu_ns_;
  if (last_ns <= accounted_ns || header().magic != wire::kHeaderMagic) return;
  const capture::StackId stack =
      ledger_.tree.Extend({}, capture::StackTree::FrameOf(proto::CUT_NOT_SAMPLED));
  const capture::CellId cell =
      ledger_.aggregator.CellFor(account_, threads_.Find(0, "[any thread]")->owner, stack);
  ledger_.event_log.AddSample(cell, proto::Samples::NOT_SAMPLED,
                              static_cast<int64_t>(ledger_.aggregator.now_ns()), last_ns - accounted_ns);
  sampled_cpu_ns_ += last_ns - accounted_ns;
}

}  // namespace dowse::collector
