#include "collector/unwinder_pool.h"

#include <sched.h>

#include <algorithm>

namespace dowse::collector {
namespace {

constexpr size_t kJobsWorthSharing = 64;

void Unwind(UnwindJob& job) {
  const wire::StackCopyRecord& record = *job.record;
  const unwind::StackCopy stack{
      record.registers[unwind::kSp],
      {reinterpret_cast<const std::byte*>(&record + 1), record.header.operand() - sizeof record}};
  job.frames.clear();
  job.ending =
      unwind::Unwind({record.registers, record.known_registers}, stack, *job.mappings, job.frames);
}

size_t UsableCpus() {
  cpu_set_t cpus;
  return sched_getaffinity(0, sizeof cpus, &cpus) == 0 ? CPU_COUNT(&cpus) : 1;
}

}  // namespace

void UnwinderPool::Work::Help() {
  ptrdiff_t done = 0;
  for (size_t index = next++; index < jobs.size(); index = next++, ++done) Unwind(jobs[index]);
  if (done != 0) unfinished.count_down(done);
}

void UnwinderPool::Run(std::span<UnwindJob> jobs) {
  if (jobs.size() < kJobsWorthSharing) {
    std::ranges::for_each(jobs, Unwind);
    return;
  }
  static const size_t helper_count = std::min(UsableCpus() / 2, kMostHelpers);
  while (helpers_.size() < helper_count) {
    helpers_.emplace_back([this] {
      while (const auto work = shares_.Pop()) (*work)->Help();
    });
  }
  const auto work = std::make_shared<Work>(jobs);
  for (size_t i = 0; i < helper_count && !shares_.Full(); ++i) shares_.Push(work);
  work->Help();
  work->unfinished.wait();
}

}  // namespace dowse::collector
