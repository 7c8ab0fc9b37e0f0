// What a scraper sees of stacks that change in ways that a real program takes days to bring about.
#include <gtest/gtest.h>
#include <sys/mman.h>

#include <cstring>
#include <map>
#include <string>

#include "base/files.h"
#include "fleet/served_totals.h"
#include "formats/pprof/pprof.h"
#include "support/fake_process.h"

namespace dowse::fleet {
namespace {

constexpr uint64_t kScrapedRemainder = capture::proto::CUT_TOO_MANY_STACKS;

// Each stack is one frame, and is known by its address.
class ScrapeTest : public ::testing::Test {
 protected:
  ScrapeTest() { StartInstance(); }

  void StartInstance() {
    ++process_.instance;
    process_.stacks.clear();
    model_ = {};
    capture::proto::Module module;
    module.set_path("/app");
    model_.modules.Add(module);
    stacks_.clear();
  }

  Amounts& AmountsAt(uint64_t address) {
    capture::StackId& stack = stacks_[address];
    if (stack == capture::StackId{}) {
      const capture::ModuleId module{address == kScrapedRemainder ? 0U : 1U};
      stack = model_.stacks.Add({{}, model_.frames.Add({.module = module, .address = address})});
    }
    return process_.stacks[stack];
  }

  void Allocate(uint64_t address, double bytes) {
    AmountsAt(address) += {{{bytes}, {1}}};
    process_.total += {{{bytes}, {1}}};
  }

  void NameAll(size_t length) {
    for (const capture::FrameId id : model_.frames.ids()) {
      model_.frames[id].first_location = model_.locations.size();
      model_.frames[id].location_count = 1;
      model_.locations.push_back({model_.strings.Add(fmt::format("{:x<{}}", IndexOf(id), length))});
    }
  }

  // The allocated bytes by address.
  std::map<uint64_t, double> Take() {
    Scrape scrape(model_);
    ServedTotals::Of(process_).AddTo(scrape, model_, process_);
    formats::CaptureBuilder builder;
    scrape.EnterInto(builder, builder.ThreadFor(builder.AddProcess(1), 0));
    const auto read = testing::ReadBytes(builder.Finish()->capture);
    const UniqueFd file(memfd_create("scrape", MFD_CLOEXEC));
    formats::pprof::ExportScrape(*analysis::ProfileOf(*read, {analysis::Metric::kAllocated}), 1,
                                 file.get());
    // The last field of a gzip file.
    const std::string packed = ReadFile(fmt::format("/proc/self/fd/{}", file.get()));
    memcpy(&unpacked_bytes_, &packed[packed.size() - 4], 4);
    std::map<uint64_t, double> bytes;
    for (const capture::CellId id : read->cells.ids()) {
      const capture::Cell& cell = read->cells[id];
      if (const double value = cell.total.allocated.value; value != 0)
        bytes[read->frames[read->stacks[cell.stack].frame].address] += value;
    }
    return bytes;
  }

  capture::Model model_;
  ProcessTally process_;
  std::map<uint64_t, capture::StackId> stacks_;
  uint32_t unpacked_bytes_ = 0;
};

TEST_F(ScrapeTest, NoCountMovesWhenTheTallyForgetsStacks) {
  using Bytes = std::map<uint64_t, double>;
  Allocate(100, 5000), Allocate(200, 70), Allocate(300, 30);
  EXPECT_EQ(Take(), (Bytes{{100, 5000}, {200, 70}, {300, 30}}));
  Allocate(400, 9);
  StartInstance();
  AmountsAt(100) = {{{5000}, {1}}};
  AmountsAt(kScrapedRemainder) = {{{109}, {3}}};
  Allocate(100, 1000);
  EXPECT_EQ(Take(), (Bytes{{kScrapedRemainder, 9}, {100, 6000}, {200, 70}, {300, 30}}));
  Allocate(200, 1);
  EXPECT_EQ(Take(), (Bytes{{kScrapedRemainder, 9}, {100, 6000}, {200, 71}, {300, 30}}));
}

TEST_F(ScrapeTest, LongNamesLeaveRoomForFewerStacks) {
  for (uint64_t address = 100; address < 5100; ++address) Allocate(address, address);
  NameAll(2000);
  const auto bytes = Take();
  EXPECT_LE(unpacked_bytes_, Scrape::kMostBytes);
  EXPECT_GT(unpacked_bytes_, Scrape::kMostBytes / 2);
  EXPECT_TRUE(bytes.contains(5099) && !bytes.contains(100) && bytes.contains(kScrapedRemainder));
}

TEST_F(ScrapeTest, NamesThatComeLateChangeNoCountAndStayWithinTheLimit) {
  for (uint64_t address = 100; address < 5100; ++address) Allocate(address, address);
  const auto nameless = Take();
  NameAll(2000);
  EXPECT_EQ(Take(), nameless);
  EXPECT_LE(unpacked_bytes_, Scrape::kMostBytes);
  EXPECT_GT(unpacked_bytes_, Scrape::kMostBytes * 0.9);
}

}  // namespace
}  // namespace dowse::fleet
