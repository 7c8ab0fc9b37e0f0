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

CostControl::CostControl(Ledger& ledger, ProcessTable& processes, CaptureOutput& scribe, Host host)
    : ledger_(ledger), processes_(processes), scribe_(scribe), host_(std::move(host)) {
  scribe_.namer().WhenNamed(
      [news = from_namer_] { news->cpu_clock = CpuClockOf(pthread_self()).value_or(0); });
}

uint64_t CostControl::CpuNanoseconds() {
  std::jthread& drainer = ledger_.drainer.thread();
  const clockid_t namers = from_namer_->cpu_clock;
  return NanosecondsOn(CLOCK_THREAD_CPUTIME_ID) +
         NanosecondsOn(CpuClockOf(scribe_.writer().thread())) +
         (namers != 0 ? NanosecondsOn(namers) : 0) +
         (drainer.joinable() ? NanosecondsOn(CpuClockOf(drainer.native_handle())) : 0);
}

// This takes long in a large heap, which is therefore measured less often.
void CostControl::MeasurePipelines() {
  const uint64_t start_ns = ledger_.clock.Now();
  if (start_ns < next_measure_ns_) return;
  blocks_ = {};
  other_pipeline_bytes_ = 0;
  for (const Pipeline* pipeline : processes_.pipelines()) {
    const auto [bytes, spare_bytes] = pipeline->malloc_account().blocks.Measure();
    blocks_ = {blocks_.bytes + bytes, blocks_.spare_bytes + spare_bytes};
    other_pipeline_bytes_ += pipeline->held_bytes();
  }
  const uint64_t took_ns = ledger_.clock.Now() - std::min(start_ns, ledger_.clock.Now());
  next_measure_ns_ = start_ns + std::min<uint64_t>(kRestPerMeasure * took_ns, 1'000'000'000);
}

uint64_t CostControl::BytesThatRotationFrees() {
  if (!scribe_.may_rotate()) return 0;
  const CaptureWriter::State writer = scribe_.writer().state();
  const uint64_t tables = ledger_.table_bytes();
  return tables - std::min(tables, scribe_.carried_bytes()) +
         (writer.is_stalled ? writer.waiting_bytes : 0);
}

Usage CostControl::Measure() {
  // First, so that the figures are from after whatever it counts.
  Usage usage{.remedies_done = from_namer_->remedies_done};
  MeasurePipelines();
  const uint64_t names = scribe_.namer().held_bytes();
  usage.bytes = names + ledger_.table_bytes() + blocks_.bytes + other_pipeline_bytes_ +
                scribe_.writer().state().waiting_bytes + ledger_.drainer.backlog_bytes();
  usage.forgettable_bytes = names + blocks_.spare_bytes + BytesThatRotationFrees();
  // Live blocks also keep stacks from being forgotten, but only so many for each.
  const uint64_t blocks = blocks_.bytes - blocks_.spare_bytes;
  if (ledger_.least_interval < wire::kMaxIntervalBytes)
    usage.sample_bytes = blocks + std::min(scribe_.carried_bytes(), 16 * blocks);
  usage.cpu_ns = CpuNanoseconds();
  usage.heap_samples = processes_.heap_samples();
  usage.allocated_bytes = processes_.allocated_bytes();
  return usage;
}

void CostControl::Apply(const Remedy& remedy) {
  if (remedy.kind == Remedy::Kind::kSampleLess) return Coarsen(remedy.least_interval, remedy.why);
  remedy.kind == Remedy::Kind::kThin ? Thin(remedy) : Forget(remedy.why);
  next_measure_ns_ = 0;
  ShedNames();
}

void CostControl::Rotate(const std::function<void()>& between) {
  if (scribe_.writer().state().is_stalled) scribe_.writer().DropWaiting();
  host_.rotate(between);
}

void CostControl::Forget(const std::string& why) {
  for (Pipeline* pipeline : processes_.pipelines()) pipeline->ShrinkBlocks();
  // A new file needs all its names looked up again.
  if (BytesThatRotationFrees() <= std::max(kNotWorthAFile, scribe_.namer().held_bytes() / 16))
    return;
  Rotate({});
  if (ledger_.aggregator.now_ns() < next_warning_ns_) return;
  next_warning_ns_ = ledger_.aggregator.now_ns() + kNanosecondsBetweenWarnings;
  host_.warn(why + ". The recording begins new files early, to forget what is dead");
}

// Between two files if it can be, so that the earlier one keeps its finer figures to its end.
void CostControl::Thin(const Remedy& remedy) {
  const auto thin = [&] {
    Coarsen(IntervalThatKeeps(remedy.share_to_keep), remedy.why);
    for (Pipeline* pipeline : processes_.pipelines()) pipeline->ThinBlocks();
  };
  scribe_.may_rotate() ? Rotate(thin) : thin();
}

void CostControl::ShedNames() {
  // The new file's frames are named first, or the namer would load at once what it had dropped.
  FrameNamer& namer = scribe_.namer();
  namer.WhenNamed([&namer, news = from_namer_] {
    namer.Shed();
    namer.WhenNamed([news] { ++news->remedies_done; });
  });
}

// Judged by some of the live blocks, chosen at random.
uint64_t CostControl::IntervalThatKeeps(double share) const {
  constexpr size_t kEnough = 4096;
  std::vector<wire::SampledSize> some;
  std::minstd_rand random(ledger_.clock.Ticks());
  uint64_t seen = 0;
  for (const Pipeline* pipeline : processes_.pipelines()) {
    pipeline->malloc_account().blocks.ForEachRegion([&](uint64_t /*start*/, const auto& blocks) {
      for (const Block& block : blocks) {
        if (++seen <= kEnough) {
          some.push_back(block.size);
        } else if (const uint64_t place = random() % seen; place < kEnough) {
          some[place] = block.size;
        }
      }
    });
  }
  uint64_t interval = std::max<uint64_t>(ledger_.least_interval, 1);
  for (; interval < wire::kMaxIntervalBytes; interval *= 2) {
    double staying = 0;
    for (const wire::SampledSize size : some) staying += ChanceToStay(size, interval);
    if (staying <= share * static_cast<double>(some.size())) break;
  }
  return interval;
}

void CostControl::Coarsen(uint64_t interval, const std::string& why) {
  ledger_.least_interval = std::clamp(interval, ledger_.least_interval, wire::kMaxIntervalBytes);
  ledger_.coarsened_for = why;
  for (Pipeline* pipeline : processes_.pipelines()) pipeline->Coarsen();
  host_.warn(fmt::format("{}. The recording goes on, with an interval of at least {}", why,
                         FormatBytes(static_cast<double>(ledger_.least_interval))));
}

}  // namespace dowse::collector
