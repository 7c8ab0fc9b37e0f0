#include "collector/stacks/base_copy.h"

#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include <array>
#include <cstring>
#include <memory>

#include "agent/stacks/sent_stack.h"

namespace dowse::collector {
namespace {

struct CopyWithBytes {
  void Describe(uintptr_t start, size_t sent_bytes, size_t shared_bytes) {
    record.header.tag = wire::MakeTag(wire::RecordKind::kStackCopy, sizeof record + sent_bytes);
    record.registers[arch::kSp] = start;
    record.shared_bytes = shared_bytes;
  }

  wire::StackCopyRecord record{};
  std::array<uint64_t, 512> words{};
};

RC_GTEST_PROP(BaseCopy, RestoresWhatTheAgentLeftOut, ()) {
  std::array<uint64_t, 512> stack{};
  const auto sent = std::make_unique<agent::SentStack>();
  BaseCopy base;
  CopyWithBytes copy;
  const auto any_place = rc::gen::resize(100, rc::gen::inRange<size_t>(0, stack.size()));
  for (int round = 0; round < 20; ++round) {
    ++stack[*any_place];
    const auto part = std::as_bytes(std::span(stack).subspan(*any_place));
    const auto start = reinterpret_cast<uintptr_t>(part.data());
    const size_t shared = sent->SharedBytes(start, part.size());
    copy.Describe(start, part.size() - shared, shared);
    sent->Send(start, part.size(), shared, /*stamp=*/0, [&](uintptr_t from) {
      std::memcpy(copy.words.data(), reinterpret_cast<void*>(from), part.size() - shared);
    });
    const auto whole = base.Apply(copy.record);
    RC_ASSERT(whole && whole->start == start && std::ranges::equal(whole->bytes, part));
    RC_ASSERT(sent->SharedBytes(start, part.size()) + 64 > part.size());
  }
}

TEST(BaseCopy, RefusesToShareWhatItLacks) {
  BaseCopy base;
  CopyWithBytes copy;
  const auto applies = [&](uintptr_t start, size_t sent_bytes, size_t shared_bytes) {
    copy.Describe(start, sent_bytes, shared_bytes);
    return base.Apply(copy.record).has_value();
  };
  EXPECT_FALSE(applies(0x1000, 64, 64));
  EXPECT_TRUE(applies(0x1000, 128, 0));
  EXPECT_FALSE(applies(0x1000 - 64, 0, 192));
  EXPECT_FALSE(applies(0x1008, 64, 64));
  EXPECT_TRUE(applies(0x1000, 64, 64));
}

TEST(BaseCopy, KeepsOnlyTheStepsWhoseCallersAreUnchanged) {
  const std::array<BaseCopy::Step, 4> steps{
      {{{1, 0x1000, 0}}, {{2, 0x1020, 0}}, {{3, 0x1040, 0}}, {{4, 0x1060, 0}}}};
  BaseCopy base;
  CopyWithBytes copy;
  copy.Describe(0x1000, 128, 0);
  base.Apply(copy.record);
  base.SetSteps(steps, 0);
  copy.Describe(0x1000, 64, 64);
  base.Apply(copy.record);
  EXPECT_TRUE(base.StepsTo(steps[1].at).empty());
  EXPECT_TRUE(base.StepsTo({3, 0x1040, 8}).empty());
  EXPECT_EQ(base.StepsTo(steps[2].at).size(), 2U);

  ++copy.record.unload_count;
  base.Apply(copy.record);
  EXPECT_TRUE(base.StepsTo(steps[2].at).empty());
}

}  // namespace
}  // namespace dowse::collector
