// Sampled heaps go through the aggregator and the file, and the peak's error bar is held to the
// truth.
#include <gtest/gtest.h>

#include <cmath>
#include <random>

#include "analysis/profile/profile.h"
#include "capture/chunks.h"
#include "collector/counting/aggregator.h"
#include "support/fake_process.h"

namespace dowse::collector {
namespace {

constexpr uint64_t kInterval = 128 << 10;
constexpr uint64_t kSmall = 4096;
constexpr uint64_t kSlots = 2560;  // 10 MiB.

// Samples as the agent does, and knows the truth.
class SampledHeap {
 public:
  explicit SampledHeap(uint64_t seed) : random_(seed), aggregator_(update_, tree_, seed) {
    cell_ = aggregator_.CellFor(heap_, {capture::ThreadId{1}}, {});
  }

  void Allocate(uint64_t slot, uint64_t bytes = kSmall) {
    Free(slot);
    peak_ = std::max(peak_, live_ += static_cast<double>(bytes));
    const uint64_t interval = bytes >= wire::kLargeBlockBytes ? 0 : kInterval;
    const bool is_sampled = interval == 0 || random_() < small_threshold_;
    slots_[slot] = {bytes, is_sampled};
    if (!is_sampled) return;
    aggregator_.AdvanceTo(aggregator_.now_ns() + 1000);
    aggregator_.Allocate(heap_, 16 * slot, wire::SampledSize::Of(bytes, wire::IntervalOf(interval)),
                         cell_);
  }

  void Free(uint64_t slot) {
    const auto [bytes, is_sampled] = std::exchange(slots_[slot], {});
    live_ -= static_cast<double>(bytes);
    if (is_sampled) aggregator_.Free(heap_, 16 * slot);
  }

  void Fill(uint64_t first, uint64_t count) {
    for (uint64_t slot = first; slot < first + count; ++slot) Allocate(slot);
  }
  void Empty(uint64_t first, uint64_t count) {
    for (uint64_t slot = first; slot < first + count; ++slot) Free(slot);
  }
  void Churn(uint64_t turnovers) {
    for (uint64_t i = 0; i < turnovers * kSlots; ++i) Allocate(random_() % kSlots);
  }

  double true_peak() const { return peak_; }

  analysis::ValueWithError MeasuredPeak() {
    capture::proto::Process& facts = *update_.add_processes();
    facts.set_id(1);
    facts.set_mean_interval(kInterval);
    update_.add_threads()->set_id(1);
    update_.mutable_threads(0)->set_process(1);
    aggregator_.FlushPeak(heap_);
    aggregator_.Flush();
    const std::string file =
        capture::FileHeader() +
        capture::ChunkEncoder().Encode({capture::ChunkKind::kUpdate, update_.SerializeAsString()});
    const capture::Model model = testing::ReadBytes(file).value();
    return analysis::ProfileOf(model, {})->measurement.total;
  }

 private:
  std::mt19937 random_;
  const uint32_t small_threshold_ = static_cast<uint32_t>(ChanceOf(kSmall, kInterval) * UINT32_MAX);
  capture::proto::Update update_;
  capture::StackTree tree_{update_};
  Aggregator aggregator_;
  ProcessHeap heap_ = aggregator_.Open(capture::ProcessId{1}, capture::HeapId::kMalloc);
  capture::CellId cell_{};
  std::vector<std::pair<uint64_t, bool>> slots_{8 * kSlots};
  double live_ = 0;
  double peak_ = 0;
};

struct Accuracy {
  double coverage = 0;
  double bias = 0;
};

// Each history begins with a full heap.
template <typename History>
Accuracy AccuracyOf(History history) {
  constexpr int kTrials = 400;
  Accuracy accuracy;
  for (int seed = 1; seed <= kTrials; ++seed) {
    SampledHeap heap(seed);
    heap.Fill(0, kSlots);
    history(heap);
    const analysis::ValueWithError peak = heap.MeasuredPeak();
    accuracy.coverage +=
        std::abs(peak.value() - heap.true_peak()) <= peak.Error() ? 1.0 / kTrials : 0;
    accuracy.bias += (peak.value() / heap.true_peak() - 1) / kTrials;
  }
  return accuracy;
}

// The heap's own estimate has a standard deviation of 1.6 MiB here.
TEST(Peak, OneLargeBlockBriefOrNot) {
  for (const uint64_t kilobytes : {600, 3000, 20000}) {
    for (const uint64_t turnovers : {0, 3}) {
      const Accuracy accuracy = AccuracyOf([=](SampledHeap& heap) {
        heap.Churn(15);
        heap.Allocate(kSlots, kilobytes << 10U);
        heap.Churn(turnovers);
        heap.Free(kSlots);
        heap.Churn(10);
      });
      EXPECT_GE(accuracy.coverage, 0.92) << kilobytes;
      EXPECT_LT(std::abs(accuracy.bias), 0.02) << kilobytes;
    }
  }
}

TEST(Peak, ABurstOfSmallBlocks) {
  for (const uint64_t tenths : {2, 4, 7, 30}) {
    const Accuracy accuracy = AccuracyOf([=](SampledHeap& heap) {
      heap.Churn(15);
      heap.Fill(kSlots, kSlots * tenths / 10);
      heap.Empty(kSlots, kSlots * tenths / 10);
      heap.Churn(10);
    });
    EXPECT_GE(accuracy.coverage, 0.9) << tenths;
  }
}

TEST(Peak, ALargeBlockAfterARealFallDoesNotMoveIt) {
  for (const uint64_t tenths : {3, 6}) {
    const Accuracy accuracy = AccuracyOf([=](SampledHeap& heap) {
      heap.Churn(5);
      heap.Empty(0, kSlots * tenths / 10);
      heap.Allocate(kSlots, 100 << 10);
    });
    EXPECT_GE(accuracy.coverage, 0.92) << tenths;
    EXPECT_LT(std::abs(accuracy.bias), 0.02) << tenths;
  }
}

TEST(Peak, GrowthAfterALargeBlockHasGoneDoes) {
  const Accuracy accuracy = AccuracyOf([](SampledHeap& heap) {
    heap.Allocate(7 * kSlots, 2 << 20);
    heap.Free(7 * kSlots);
    heap.Fill(kSlots, kSlots / 2);
    heap.Empty(0, kSlots);
  });
  EXPECT_GE(accuracy.coverage, 0.92);
  EXPECT_LT(std::abs(accuracy.bias), 0.02);
}

}  // namespace
}  // namespace dowse::collector
