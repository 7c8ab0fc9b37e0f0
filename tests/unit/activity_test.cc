#include "analysis/summaries/recent_activity.h"

#include <gtest/gtest.h>
#include <sys/mman.h>

#include "capture/reader.h"
#include "formats/capture_builder.h"

namespace dowse {
namespace {

// An import whose dumps are that far apart, of a leak of 1,000 bytes a second.
capture::Model LeakWithDumpsEvery(uint64_t seconds) {
  formats::CaptureBuilder builder;
  builder.about().set_format("dumps");
  const std::array frames{builder.FrameFor(builder.ModuleFor("app", ""), 1, {})};
  const capture::CellId cell =
      builder.CellFor(builder.ThreadFor(builder.AddProcess(1), 1), builder.StackOf(frames));
  const capture::Estimate bytes{1000.0 * static_cast<double>(seconds)};
  for (uint64_t dump = 1; dump <= 10; ++dump)
    builder.heap().Add({dump * seconds * 1'000'000'000, cell, {bytes, {1}, bytes}});
  const UniqueFd file(memfd_create("capture", MFD_CLOEXEC));
  EXPECT_TRUE(WriteAll(file.get(), builder.Finish()->capture));
  lseek(file.get(), 0, SEEK_SET);
  return capture::ReadCapture(file.get(), "capture", capture::Detail::kEveryTick).value();
}

TEST(Activity, RatesOfAnImportCoverTheTimeBetweenItsDumps) {
  for (const uint64_t seconds : {1, 3, 5, 60}) {
    const capture::Model model = LeakWithDumpsEvery(seconds);
    analysis::ActivityLog log;
    log.Add(model);
    EXPECT_NEAR(log.Summarise(model).total.growth_per_second, 1000, 0.01) << seconds;
  }
}

}  // namespace
}  // namespace dowse
