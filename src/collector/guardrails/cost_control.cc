#include "collector/guardrails/cost_control.h"

#include <pthread.h>

#include <algorithm>
#include <optional>
#include <random>
#include <utility>
#include <vector>

#include "base/units.h"

namespace dowse::collector {
namespace {

constexpr uint64_t kRestPerMeasure = 500;
constexpr uint64_t kNotWorthAFile = 512 << 10;
constexpr uint64_t kNanosecondsBetweenWarnings = 600'000'000'000;

std::optional<clockid_t> CpuClockOf(pthread_t thread) {
  clockid_t clock = 0;
  return pthread_getcpuclockid(thread, &clock) == 0 ? std::optional(clock) : std::nullopt;
}

uint64_t NanosecondsOn(std::optional<clockid_t> clock) {
  timespec time{};
  if (!clock || clock_gettime(*clock, &time) != 0) return 0;
  return time.tv_sec * uint64_t{1'000'000'000} + time.tv_nsec;
}

}  // namespace

CostControl::CostControl(Session& session, std::function<void(const std::string&)> warn)
    : session_(session), output_(session.output()), warn_(std::move(warn)) {
  output_.namer().WhenNamed(
      [news = from_namer_] { news->cpu_clock = CpuClockOf(pthread_self()).value_or(0); });
}

uint64_t CostControl::CpuNanoseconds() {
  std::jthread& drainer = session_.drainer().thread();
  const clockid_t namers = from_namer_->cpu_clock;
  return NanosecondsOn(CLOCK_THREAD_CPUTIME_ID) +
         NanosecondsOn(CpuClockOf(output_.writer().thread())) +
         (namers != 0 ? NanosecondsOn(namers) : 0) +
         (drainer.joinable() ? NanosecondsOn(CpuClockOf(drainer.native_handle())) : 0);
}

// This takes long in a large heap, which is therefore measured less often.
void CostControl::MeasurePipelines() {
  const uint64_t start_ns = session_.clock().Now();
  if (start_ns < next_measure_ns_) return;
  blocks_ = {};
  other_pipeline_bytes_ = 0;
  for (Pipeline* pipeline : session_.processes().pipelines()) {
    const auto [bytes, spare_bytes] = pipeline->malloc_heap().blocks.Measure();
    blocks_ = {blocks_.bytes + bytes, blocks_.spare_bytes + spare_bytes};
    other_pipeline_bytes_ += pipeline->held_bytes();
  }
  const uint64_t took_ns = session_.clock().Now() - std::min(start_ns, session_.clock().Now());
  next_measure_ns_ = start_ns + std::min<uint64_t>(kRestPerMeasure * took_ns, 1'000'000'000);
}

uint64_t CostControl::BytesThatRotationFrees() {
  if (!output_.may_rotate()) return 0;
  const CaptureWriter::State writer = output_.writer().state();
  const uint64_t tables = session_.table_bytes();
  return tables - std::min(tables, session_.carried_bytes()) +
         (writer.is_stalled ? writer.waiting_bytes : 0);
}

Usage CostControl::Measure() {
  // First, so that the figures are from after whatever it counts.
  Usage usage{.remedies_done = from_namer_->remedies_done};
  MeasurePipelines();
  const uint64_t names = output_.namer().held_bytes();
  usage.bytes = names + session_.table_bytes() + blocks_.bytes + other_pipeline_bytes_ +
                output_.writer().state().waiting_bytes + session_.drainer().backlog_bytes();
  usage.forgettable_bytes = names + blocks_.spare_bytes + BytesThatRotationFrees();
  // Live blocks also keep stacks from being forgotten, but only so many for each.
  const uint64_t blocks = blocks_.bytes - blocks_.spare_bytes;
  if (session_.floor().bytes < wire::kMaxIntervalBytes)
    usage.sample_bytes = blocks + std::min(session_.carried_bytes(), 16 * blocks);
  usage.cpu_ns = CpuNanoseconds();
  usage.heap_samples = session_.processes().heap_samples();
  usage.allocated_bytes = session_.processes().allocated_bytes();
  return usage;
}

void CostControl::Apply(const Remedy& remedy) {
  session_.GiveBackMemory();
  if (remedy.kind == Remedy::Kind::kSampleLess) return Coarsen(remedy.least_interval, remedy.why);
  remedy.kind == Remedy::Kind::kThin ? Thin(remedy) : Forget(remedy.why);
  next_measure_ns_ = 0;
  ShedNames();
}

void CostControl::EndFile() {
  if (output_.writer().state().is_stalled) output_.writer().DropWaiting();
  session_.EndFile();
}

void CostControl::Forget(const std::string& why) {
  for (Pipeline* pipeline : session_.processes().pipelines())
    pipeline->malloc_heap().blocks.Shrink();
  // A new file needs all its names looked up again.
  if (BytesThatRotationFrees() <= std::max(kNotWorthAFile, output_.namer().held_bytes() / 16))
    return;
  EndFile();
  session_.BeginFile();
  if (session_.now_ns() < next_warning_ns_) return;
  next_warning_ns_ = session_.now_ns() + kNanosecondsBetweenWarnings;
  warn_(why + ". The recording begins new files early, to forget what is dead");
}

// Between two files if it can be, so that the earlier one keeps its finer figures to its end.
void CostControl::Thin(const Remedy& remedy) {
  if (output_.may_rotate()) EndFile();
  Coarsen(IntervalThatKeeps(remedy.share_to_keep), remedy.why);
  session_.ThinLiveBlocks();
  if (output_.may_rotate()) session_.BeginFile();
}

void CostControl::ShedNames() {
  // The new file's frames are named first, or the namer would load at once what it had dropped.
  FrameNamer& namer = output_.namer();
  namer.WhenNamed([&namer, news = from_namer_] {
    namer.Shed();
    namer.WhenNamed([news] { ++news->remedies_done; });
  });
}

// Judged by some of the live blocks, chosen at random.
uint64_t CostControl::IntervalThatKeeps(double share) const {
  constexpr size_t kEnough = 4096;
  std::vector<wire::SampledSize> some;
  std::minstd_rand random(session_.clock().Ticks());
  uint64_t seen = 0;
  for (Pipeline* pipeline : session_.processes().pipelines()) {
    pipeline->malloc_heap().blocks.ForEachRegion([&](uint64_t /*start*/, const auto& blocks) {
      for (const Block& block : blocks) {
        if (++seen <= kEnough) {
          some.push_back(block.size);
        } else if (const uint64_t place = random() % seen; place < kEnough) {
          some[place] = block.size;
        }
      }
    });
  }
  uint64_t interval = std::max<uint64_t>(session_.floor().bytes, 1);
  for (; interval < wire::kMaxIntervalBytes; interval *= 2) {
    double staying = 0;
    for (const wire::SampledSize size : some) staying += ChanceToStay(size, interval);
    if (staying <= share * static_cast<double>(some.size())) break;
  }
  return interval;
}

void CostControl::Coarsen(uint64_t interval, const std::string& why) {
  session_.RaiseIntervalFloor(
      {std::clamp(interval, session_.floor().bytes, wire::kMaxIntervalBytes), why});
  warn_(fmt::format("{}. The recording goes on, with an interval of at least {}", why,
                    FormatBytes(static_cast<double>(session_.floor().bytes))));
}

}  // namespace dowse::collector
