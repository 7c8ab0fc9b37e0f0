// A capture whose history is too long to keep gives the same as one that is kept.
#include <gtest/gtest.h>
#include <unistd.h>

#include "analysis/verdicts/site_histories.h"
#include "support/fake_process.h"

namespace dowse::capture {
namespace {

constexpr uint32_t kCells = 500;
constexpr uint64_t kTicks = 3000;

// In each tick, every cell gains as many bytes as its id, and has one time sample.
std::string LongCapture() {
  ChunkEncoder encoder;
  proto::Update update;
  update.add_processes()->set_id(1);
  update.add_threads()->set_id(1);
  update.mutable_threads(0)->set_process(1);
  proto::Tick& tick = *update.add_ticks();
  for (uint32_t cell = 1; cell <= kCells; ++cell) {
    update.add_cell_threads(1), update.add_cell_stack_steps(0), update.add_cell_heaps(0);
    tick.add_cell_steps(1), tick.add_allocated(cell), tick.add_live(cell), tick.add_allocations(1);
    tick.add_live_blocks(1), tick.add_temporary(0), tick.add_bucket_counts(0);
    proto::Samples& samples = *update.mutable_samples();
    samples.add_cells(cell), samples.add_kinds(0), samples.add_time_steps(1),
        samples.add_nanoseconds(2);
  }
  std::string file = FileHeader();
  for (uint64_t i = 1; i <= kTicks; ++i) {
    tick.set_time_ns(i * 200'000'000);
    file += encoder.Encode({ChunkKind::kUpdate, update.SerializeAsString()});
    update.clear_cell_threads(), update.clear_cell_stack_steps(), update.clear_cell_heaps();
  }
  return file;
}

TEST(History, ALongOneIsReadAgain) {
  const UniqueFd file = testing::FileHolding(LongCapture());
  const Model model = ReadCapture(file.get(), "long", Detail::kEveryTick).value();
  double bytes = 0;
  const auto add = [&](const Tick& /*tick*/, auto changes) {
    for (const Change& change : changes) bytes += change.counters.live.value;
  };
  model.ForEachTick(add, /*until_ns=*/1'000'000'000);
  EXPECT_EQ(bytes, 5.0 * kCells * (kCells + 1) / 2);
  double nanoseconds = 0;
  model.ForEachSample([&](const TimeSample& sample) { nanoseconds += sample.nanoseconds; });
  EXPECT_EQ(nanoseconds, 2.0 * kCells * kTicks);

  // What is kept of a site's history is bounded too, and ends where it should.
  const auto histories = analysis::FollowSites(analysis::Scope::Of(model, {}).value(),
                                               Table<CellId, uint32_t>(model.cells.size()));
  const analysis::Series& series = histories.by_site.at({0, ProcessId{1}}).held;
  EXPECT_LT(series.size(), 1000U);
  EXPECT_EQ(series.back().live.value, 0.5 * kTicks * kCells * (kCells + 1));

  // Nothing but the file has it.
  ASSERT_EQ(ftruncate(file.get(), 1000), 0);
  EXPECT_THROW(model.ForEachTick(add), std::runtime_error);
}

}  // namespace
}  // namespace dowse::capture
