#include "capture/history.h"

#include <unistd.h>

#include <stdexcept>
#include <utility>

#include "capture/chunks.h"
#include "capture/columns.h"

namespace dowse::capture {
namespace {

constexpr uint64_t kMostChangeBytes = 16 << 20;
constexpr uint64_t kMostKeptSamples = 256 << 10;

bool IsWellFormed(const proto::Tick& tick) {
  const int rows = tick.cell_steps_size();
  return FitsRows(tick.allocated(), rows) && FitsRows(tick.allocations(), rows) &&
         FitsRows(tick.live(), rows) && FitsRows(tick.live_blocks(), rows) &&
         FitsRows(tick.temporary(), rows) && FitsRows(tick.allocated_variance(), rows, true) &&
         FitsRows(tick.allocations_variance(), rows, true) &&
         FitsRows(tick.live_variance(), rows, true) &&
         FitsRows(tick.temporary_variance(), rows, true) && tick.bucket_counts_size() == rows &&
         SumOf(tick.bucket_counts()) == static_cast<uint64_t>(tick.buckets_size()) &&
         tick.buckets_size() == tick.bucket_blocks_size() &&
         std::ranges::all_of(tick.buckets(),
                             [](uint32_t bucket) { return bucket < kBucketCount; }) &&
         IsSane(tick.live_bytes()) && IsSane(tick.most_live_bytes());
}

}  // namespace

bool TickChanges::Read(const proto::Tick& tick, size_t cell_count) {
  if (!IsWellFormed(tick)) return false;
  buckets_.clear();
  buckets_.reserve(tick.buckets_size());
  for (int i = 0; i < tick.buckets_size(); ++i)
    buckets_.push_back({tick.buckets(i), tick.bucket_blocks(i)});
  rows_.clear();
  rows_.reserve(tick.cell_steps_size());
  uint64_t cell = 0;
  size_t first_bucket = 0;
  for (int row = 0; row < tick.cell_steps_size(); ++row) {
    cell += tick.cell_steps(row);
    if (cell == 0 || cell >= cell_count) return false;
    rows_.push_back({static_cast<CellId>(cell),
                     {{tick.allocated(row), ValueOrZero(tick.allocated_variance(), row)},
                      {tick.allocations(row), ValueOrZero(tick.allocations_variance(), row)},
                      {tick.live(row), ValueOrZero(tick.live_variance(), row)},
                      {tick.temporary(row), ValueOrZero(tick.temporary_variance(), row)},
                      tick.live_blocks(row)},
                     std::span(buckets_).subspan(first_bucket, tick.bucket_counts(row))});
    first_bucket += tick.bucket_counts(row);
  }
  return true;
}

bool ReadSamples(const proto::Samples& samples, size_t cell_count, SampleVisitor visit) {
  const int rows = samples.cells_size();
  if (samples.kinds_size() != rows || samples.time_steps_size() != rows ||
      samples.nanoseconds_size() != rows || samples.wait_lengths_size() != samples.locks_size() ||
      !FitsRows(samples.weights(), samples.locks_size()))
    return false;
  uint64_t time_ns = 0;
  int lock_row = 0;
  for (int row = 0; row < rows; ++row) {
    if (samples.cells(row) == 0 || samples.cells(row) >= cell_count) return false;
    time_ns += samples.time_steps(row);
    if (samples.kinds(row) > proto::Samples::Kind_MAX) continue;
    TimeSample sample{CellId{samples.cells(row)},
                      static_cast<proto::Samples::Kind>(samples.kinds(row)),
                      static_cast<int64_t>(time_ns), static_cast<double>(samples.nanoseconds(row))};
    if (sample.is_of_lock()) {
      if (lock_row == samples.locks_size()) return false;
      sample.lock = LockId{samples.locks(lock_row)};
      sample.weight = std::abs(samples.weights(lock_row));
      sample.wait_length = std::max(static_cast<double>(samples.wait_lengths(lock_row++)), 1.0);
    }
    visit(sample);
  }
  return true;
}

History History::Of(UniqueFd file, std::string name) {
  History history;
  history.is_known_ = true;
  history.file_ = std::move(file);
  history.name_ = std::move(name);
  return history;
}

void History::Add(TickChanges& changes) {
  if (!is_known_) return;
  change_bytes_ += sizeof changes + changes.held_bytes();
  if (change_bytes_ <= kMostChangeBytes || !file_.valid()) {
    changes_.push_back(std::exchange(changes, {}));
  } else {
    changes_.clear();
  }
}

void History::Add(const TimeSample& sample) {
  if (!is_known_) return;
  if (++sample_count_ <= kMostKeptSamples || !file_.valid()) {
    samples_.push_back(sample);
  } else {
    samples_ = std::vector<TimeSample>();
  }
}

void History::Clear() {
  changes_.clear();
  samples_.clear();
  change_bytes_ = sample_count_ = 0;
}

void History::Changed() const {
  throw std::runtime_error(name_ + " was overwritten while it was being read");
}

void History::ReadAgain(absl::FunctionRef<bool(const proto::Update&)> visit) const {
  ChunkReader chunks(file_.get());
  if (lseek(file_.get(), 0, SEEK_SET) != 0 || !chunks.ReadHeader().ok()) Changed();
  Chunk chunk;
  proto::Update update;
  while (chunks.Next(chunk) == ChunkReader::Outcome::kChunk) {
    if (chunk.kind != ChunkKind::kUpdate) continue;
    if (!update.ParseFromString(chunk.payload)) break;
    if (visit(update)) return;
  }
  Changed();
}

void History::ForEachTick(std::span<const Tick> ticks, size_t cell_count, TickVisitor visit) const {
  if (!is_known_) return;
  if (changes_.size() >= ticks.size()) {
    for (size_t i = 0; i < ticks.size(); ++i) visit(ticks[i], changes_[i].rows());
    return;
  }
  TickChanges changes;
  auto next = ticks.begin();
  ReadAgain([&](const proto::Update& update) {
    for (const proto::Tick& tick : update.ticks()) {
      if (tick.time_ns() != next->time_ns || !changes.Read(tick, cell_count)) Changed();
      visit(*next, changes.rows());
      if (++next == ticks.end()) return true;
    }
    return false;
  });
}

void History::ForEachSample(size_t cell_count, SampleVisitor visit) const {
  if (samples_.size() == sample_count_) {
    std::ranges::for_each(samples_, visit);
    return;
  }
  uint64_t seen = 0;
  ReadAgain([&](const proto::Update& update) {
    ReadSamples(update.samples(), cell_count, [&](const TimeSample& sample) {
      if (++seen <= sample_count_) visit(sample);
    });
    return seen >= sample_count_;
  });
}

}  // namespace dowse::capture
