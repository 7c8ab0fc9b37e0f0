#include "collector/unwinder_pool.h"

#include <sched.h>

#include <algorithm>

namespace dowse::collector {
namespace {

constexpr size_t kJobsWorthSharing = 64;

void Unwind(UnwindJob& job) {
  const wire::StackCopyRecord& record = *job.record;
  job.frames.clear();
  unwind::Registers registers{record.registers, record.known_registers};
  job.ending = unwind::Unwind(registers, StackIn(record), *job.mappings, job.frames);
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

void UnwinderPool::Add(wire::StackCopyRecord& record,
                       std::shared_ptr<const AddressSpace::Mappings> mappings) {
  if (job_count_ == jobs_.size()) jobs_.emplace_back();
  UnwindJob& job = jobs_[job_count_++];
  job.record = &record;
  job.mappings = std::move(mappings);
}

std::span<const UnwindJob> UnwinderPool::Finish() {
  const std::span jobs(jobs_.data(), std::exchange(job_count_, 0));
  if (jobs.size() < kJobsWorthSharing) {
    std::ranges::for_each(jobs, Unwind);
    return jobs;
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
  return jobs;
}

}  // namespace dowse::collector
