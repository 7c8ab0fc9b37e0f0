#include "collector/stacks/unwinder_pool.h"

#include <sched.h>

#include <algorithm>
#include <thread>

#include "base/bounded_queue.h"

namespace dowse::collector {
namespace {

constexpr size_t kJobsWorthSharing = 64;
constexpr size_t kMostHelpers = 7;

size_t UsableCpus() {
  cpu_set_t cpus;
  return sched_getaffinity(0, sizeof cpus, &cpus) == 0 ? CPU_COUNT(&cpus) : 1;
}

}  // namespace

void UnwindJob::Run() {
  frames.clear();
  unwind::Registers registers{record->registers, record->known_registers};
  ending = unwind::Unwind(registers, stack, *mappings, frames);
}

class UnwinderPool::Helpers {
 public:
  Helpers() = default;
  Helpers(const Helpers&) = delete;
  Helpers& operator=(const Helpers&) = delete;
  ~Helpers() { shares_.Close(); }

  void Offer(const std::shared_ptr<Work>& work) {
    const std::lock_guard lock(mutex_);
    while (threads_.size() < count_) {
      threads_.emplace_back([this] {
        while (const auto share = shares_.Pop()) (*share)->Help();
      });
    }
    for (size_t i = 0; i < count_ && !shares_.Full(); ++i) shares_.Push(work);
  }

 private:
  size_t count_ = std::min(UsableCpus() / 2, kMostHelpers);
  std::mutex mutex_;
  BoundedQueue<std::shared_ptr<Work>> shares_{kMostHelpers};
  std::vector<std::jthread> threads_;
};

void UnwinderPool::Work::Help() {
  ptrdiff_t done = 0;
  for (size_t index = next++; index < jobs.size(); index = next++, ++done) jobs[index].Run();
  if (done != 0) unfinished.count_down(done);
}

void UnwinderPool::Add(wire::StackCopyRecord& record, unwind::StackCopy stack,
                       std::shared_ptr<const AddressSpace::Mappings> mappings) {
  if (job_count_ == jobs_.size()) jobs_.emplace_back();
  UnwindJob& job = jobs_[job_count_++];
  job.record = &record;
  job.stack = stack;
  if (record.becomes_base != 0) {
    job.own_bytes.assign(stack.bytes.begin(), stack.bytes.end());
    job.stack.bytes = job.own_bytes;
  }
  job.mappings = std::move(mappings);
}

std::span<UnwindJob> UnwinderPool::Finish() {
  const std::span jobs(jobs_.data(), std::exchange(job_count_, 0));
  if (jobs.size() < kJobsWorthSharing) {
    std::ranges::for_each(jobs, &UnwindJob::Run);
    return jobs;
  }
  static Helpers helpers;
  const auto work = std::make_shared<Work>(jobs);
  helpers.Offer(work);
  work->Help();
  work->unfinished.wait();
  return jobs;
}

}  // namespace dowse::collector
