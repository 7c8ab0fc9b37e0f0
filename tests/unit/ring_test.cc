#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include <cstring>
#include <thread>
#include <vector>

#include "collector/rings/ring_reader.h"
#include "wire/shared_memory.h"

namespace dowse::collector {
namespace {

// Record n has time n, and its words repeat n.
class NumberedRing {
 public:
  bool Write(uint16_t words) {
    const size_t length = wire::AllocationRecord::Length(words);
    std::byte* room = writer_.ReserveQuickly(length);
    if (room == nullptr) room = writer_.Reserve(length);
    if (room == nullptr) return false;
    ++written_;
    std::memset(room, static_cast<uint8_t>(written_), length);
    const wire::AllocationRecord record{
        {wire::MakeTag(wire::RecordKind::kAllocation, 0), written_}, {}, {0, words}, 0};
    std::memcpy(room, &record, sizeof record);
    writer_.Commit(length);
    return true;
  }

  // Returns whether what it read was intact and in order.
  bool Read(uint64_t horizon) {
    std::pmr::monotonic_buffer_resource arena;
    std::vector<wire::RecordHeader*> slow_records;
    const Batch batch = reader_.Take(bytes(), horizon, arena, slow_records);
    reader_.Release(bytes(), /*frees_pages=*/false);
    for (std::span<const std::byte> rest = batch.records; !rest.empty();) {
      const auto& header = *reinterpret_cast<const wire::RecordHeader*>(rest.data());
      const auto words = rest.first(LengthOf(header)).subspan(sizeof(wire::AllocationRecord));
      if (header.time != ++read_ ||
          std::ranges::count(words, static_cast<std::byte>(read_)) != std::ssize(words))
        return false;
      rest = rest.subspan(LengthOf(header));
    }
    return !batch.is_corrupt;
  }

  void Save() {
    if (reader_.Save(bytes())) reader_.Release(bytes(), /*frees_pages=*/false);
  }

  wire::RingControl& control() { return control_; }
  uint64_t written() const { return written_; }
  uint64_t read() const { return read_; }

 private:
  std::span<std::byte> bytes() { return std::as_writable_bytes(std::span(memory_)); }

  wire::RingControl control_{};
  std::vector<uint64_t> memory_ = std::vector<uint64_t>(wire::kMinRingBytes / 8);
  wire::RingWriter writer_{control_, bytes().data(), wire::kMinRingBytes};
  RingReader reader_{control_};
  uint64_t written_ = 0;
  uint64_t read_ = 0;
};

RC_GTEST_PROP(Ring, DeliversExactlyWhatWasWrittenUpToTheHorizon, ()) {
  NumberedRing ring;
  for (int step = 0; step < 100; ++step) {
    const uint16_t words = *rc::gen::inRange<uint16_t>(0, 2000);
    for (int count = *rc::gen::inRange(0, 40); count > 0; --count) {
      RC_ASSERT(ring.Write(words) || ring.read() < ring.written());
      if (*rc::gen::inRange(0, 20) == 1) ring.Save();
    }
    const uint64_t horizon = *rc::gen::inRange(ring.read(), ring.written() + 2);
    RC_ASSERT(ring.Read(horizon));
    RC_ASSERT(ring.read() == std::min(horizon, ring.written()));
  }
  RC_ASSERT(ring.Read(UINT64_MAX) && ring.read() == ring.written());
}

TEST(Ring, WorksBetweenTwoThreads) {
  constexpr uint64_t kRecords = 100'000;
  NumberedRing ring;
  const std::jthread writer([&](const std::stop_token& stop) {
    while (ring.written() < kRecords && !stop.stop_requested()) {
      if (!ring.Write(ring.written() * 7 % 61)) std::this_thread::yield();
    }
  });
  for (; ring.read() < kRecords; std::this_thread::yield()) ASSERT_TRUE(ring.Read(UINT64_MAX));
}

TEST(Ring, NoticesImpossiblePositions) {
  for (const uint64_t head :
       {uint64_t{4}, uint64_t{wire::kMinRingBytes} + 8, uint64_t{64}, UINT64_MAX - 7}) {
    NumberedRing ring;
    ring.control().head = head;
    ring.Save();
    EXPECT_FALSE(ring.Read(UINT64_MAX)) << head;
  }
}

}  // namespace
}  // namespace dowse::collector
