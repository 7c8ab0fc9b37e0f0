#include "collector/wall_sampler.h"

#include <fcntl.h>

#include <algorithm>
#include <utility>

#include "unwind/blocked_thread.h"

namespace dowse::collector {
namespace {

namespace proto = capture::proto;
using State = process::Whereabouts::State;
using unwind::Ending;

constexpr uint64_t kModuleMemoryNanoseconds = 1'000'000'000;
constexpr size_t kFirstStackBytes = 32 << 10;
constexpr size_t kMostStackBytes = 8 << 20;

proto::Cut CutOf(Ending ending) {
  switch (ending) {
    case Ending::kRoot:
      return proto::CUT_NONE;
    case Ending::kNoInformation:
      return proto::CUT_NO_UNWIND_INFO;
    case Ending::kBinaryMissing:
      return proto::CUT_BINARY_MISSING;
    case Ending::kUnsupportedRule:
      return proto::CUT_REGISTER_UNKNOWN;
    default:
      return proto::CUT_LEFT_THE_STACK;
  }
}

}  // namespace

WallSampler::WallSampler(Ledger& ledger, pid_t pid, Account& account, ThreadTable& threads,
                         MakeStack make_stack)
    : ledger_(ledger),
      pid_(pid),
      account_(account),
      threads_(threads),
      make_stack_(std::move(make_stack)),
      memory_(open(fmt::format("/proc/{}/mem", pid).c_str(), O_RDONLY | O_CLOEXEC)),
      looked_ns_(ledger.clock.Now()) {
  // After an exec, the main thread's counts do not start at zero.
  if (const auto schedule = process::ScheduleOf(pid, pid)) watched_[pid].schedule = *schedule;
}

void WallSampler::Look(const AddressSpace& announced) {
  const uint64_t now_ns = ledger_.clock.Now();
  const uint64_t elapsed_ns = now_ns - std::min(std::exchange(looked_ns_, now_ns), now_ns);
  if (announced.Snapshot() != announced_ || now_ns > learned_ns_ + kModuleMemoryNanoseconds) {
    modules_ = announced;
    announced_ = announced.Snapshot();
    regions_.clear();
    learned_ns_ = now_ns;
  }
  auto gone = std::exchange(watched_, {});
  for (const pid_t tid : process::ThreadsOf(pid_)) {
    const auto schedule = process::ScheduleOf(pid_, tid);
    if (!schedule) continue;
    auto known = gone.extract(tid);
    Watched& watched = watched_[tid] = known ? std::move(known.mapped()) : Watched{};
    if (watched.thread == nullptr)
      watched.thread = threads_.Find(process::OwnIdOf(pid_, tid), process::NameOf(pid_, tid));
    LookAt(tid, watched, *schedule, elapsed_ns);
  }
  for (auto& [tid, watched] : gone) Flush(watched);
}

void WallSampler::LookAt(pid_t tid, Watched& watched, const process::Schedule& schedule,
                         uint64_t elapsed_ns) {
  const process::Schedule before = std::exchange(watched.schedule, schedule);
  if (schedule != before) watched.is_asleep = false;
  if (!watched.thread->is_chosen || schedule.running_ns < before.running_ns ||
      schedule.queued_ns < before.queued_ns)
    return;
  const uint64_t queued_ns = schedule.queued_ns - before.queued_ns;
  watched.queued_ns += queued_ns;
  watched.blocked_ns +=
      static_cast<int64_t>(elapsed_ns - queued_ns - (schedule.running_ns - before.running_ns));
  if (!watched.is_asleep) watched.is_asleep = FindStack(tid, watched);

  // A thread that is never found blocked lost its time in some other way, such as to a hypervisor.
  const int64_t excess_ns =
      watched.blocked_ns -
      static_cast<int64_t>(20 * std::max<uint64_t>(elapsed_ns, ledger_.options.wall_period_ns));
  if (!watched.is_asleep && excess_ns > 0) {
    watched.blocked_ns -= excess_ns;
    watched.queued_ns += excess_ns;
  }
  const capture::CellId asleep =
      watched.is_asleep ? ledger_.books.CellFor(account_, watched.thread->owner, watched.stack)
                        : capture::CellId{};
  const capture::CellId runnable =
      watched.thread->last_on_cpu != capture::CellId{} ? watched.thread->last_on_cpu : asleep;
  if (runnable != capture::CellId{}) Charge(watched, runnable, std::exchange(watched.queued_ns, 0));
  if (watched.is_asleep && watched.blocked_ns > 0)
    Charge(watched, asleep, std::exchange(watched.blocked_ns, 0));
}

// False if the thread is not blocked, or did not stay so.
bool WallSampler::FindStack(pid_t tid, Watched& watched) {
  const process::Whereabouts where = process::WhereaboutsOf(pid_, tid);
  if (where.state == State::kRunnable) return false;
  if (where.state == State::kBlocked && where.sp == 0) {
    watched.blocked_ns = 0;
    return false;
  }
  const bool is_readable = where.state == State::kBlocked && memory_.valid();
  watched.stack = is_readable ? ReadStack(where) : make_stack_({}, proto::CUT_NOT_SAMPLED);
  if (watched.stack == capture::StackId{} || process::ScheduleOf(pid_, tid) != watched.schedule)
    return false;
  was_denied_ |= !is_readable;
  return true;
}

capture::StackId WallSampler::ReadStack(const process::Whereabouts& where) {
  std::vector<std::byte> bytes;
  std::vector<unwind::Frame> frames;
  for (size_t wanted = kFirstStackBytes;;) {
    bytes.resize(wanted);
    const ssize_t got = pread(memory_.get(), bytes.data(), wanted, static_cast<off_t>(where.sp));
    if (got <= 0) return {};
    frames.clear();
    const auto mappings = modules_.Snapshot();
    const Ending ending = unwind::UnwindBlockedThread(
        where.pc, {where.sp, std::span(bytes).first(got)}, *mappings, frames);
    const auto stranger = std::ranges::find(frames, nullptr, &unwind::Frame::mapping);
    if (stranger != frames.end() && LearnModuleAt(stranger->address)) continue;
    if (ending != Ending::kLeftTheCopy || std::cmp_less(got, wanted) || wanted == kMostStackBytes)
      return make_stack_(frames, CutOf(ending));
    wanted *= 16;
  }
}

bool WallSampler::LearnModuleAt(uint64_t address) {
  const auto covers = [address](const process::Region& region) {
    return address >= region.start && address < region.end;
  };
  if (std::ranges::none_of(regions_, covers)) regions_ = process::RegionsOf(pid_);
  auto region = std::ranges::find_if(regions_, covers);
  if (region == regions_.end() || !region->path.starts_with('/')) return false;
  const std::string path = std::exchange(region->path, "");  // One try is enough.
  while (region->offset != 0 && region != regions_.begin()) --region;
  wire::ModuleRecord record{.start = region->start};
  const FoundModule module = ledger_.binaries.FindMapped(pid_, path, record);
  return module.binary != nullptr && modules_.Load(record, module) &&
         modules_.At(address) != nullptr;
}

void WallSampler::Charge(Watched& watched, capture::CellId cell, uint64_t nanoseconds) {
  if (nanoseconds == 0) return;
  if (cell != watched.cell) Flush(watched);
  watched.cell = cell;
  watched.cell_ns += nanoseconds;
}

void WallSampler::Flush(Watched& watched) {
  if (watched.cell_ns == 0) return;
  ledger_.journal.AddSample(watched.cell, proto::Samples::OFF_CPU,
                            static_cast<int64_t>(std::min(looked_ns_, ledger_.books.now_ns())),
                            std::exchange(watched.cell_ns, 0));
}

void WallSampler::Flush() {
  for (auto& [tid, watched] : watched_) Flush(watched);
}

}  // namespace dowse::collector
