// The agent's walker and its memo, on stacks in an array.
#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include <algorithm>
#include <random>

#include "arch/signal_frame.h"
#include "support/fake_stack.h"

namespace dowse::testing {
namespace {

using wire::Marker;
using WalkOutcome = agent::StackWalker::Outcome;

Frames Marked(Marker marker, const Calls& calls) {
  Frames frames = FramesOf(calls);
  frames.insert(frames.begin(), static_cast<uint64_t>(marker));
  return frames;
}

// Returns from some calls and makes others. The frames are few and alike, so that different stacks
// often have the same words in the same places.
class RandomProgram {
 public:
  explicit RandomProgram(uint64_t seed) : random_(seed) {
    // Some kinds of frame keep the walker from reusing anything, so most programs lack them.
    for (auto site = Site::kSmall; site <= Site::kGenerated;
         site = static_cast<Site>(static_cast<int>(site) + 1)) {
      if (Below(site < Site::kRealigned ? 2 : 4) == 0) sites_.push_back(site);
    }
  }

  const Calls& Next() {
    constexpr size_t kDeepest = 8;
    calls_.resize(1 + Below(calls_.size()));
    for (size_t left = 1 + Below(3); left != 0 && calls_.size() < kDeepest; --left)
      calls_.push_back({sites_[Below(sites_.size())], static_cast<uint8_t>(2 * Below(3))});
    return calls_;
  }

 private:
  size_t Below(size_t limit) { return random_() % limit; }

  std::mt19937_64 random_;
  std::vector<Site> sites_{Site::kSmall, Site::kFramed};
  Calls calls_{{Site::kRoot}};
};

RC_GTEST_PROP(StackWalker, FindsTheCallsThatWereMade, (uint64_t seed)) {
  RandomProgram program(seed);
  FakeStack stack;
  FakeRecorder recorder(stack);
  for (int step = 0; step < 500; ++step) {
    const Calls& calls = program.Next();
    RC_ASSERT(recorder.Walk(stack.Enter(calls)) == FramesOf(calls));
  }
}

RC_GTEST_PROP(StackMemo, GivesWhatAWalkWithoutItGives, (uint64_t seed)) {
  RandomProgram program(seed);
  FakeStack stack;
  FakeRecorder with_memo(stack);
  FakeRecorder without(stack);
  for (uint32_t step = 0; step < 1000; ++step) {
    if (step % 400 == 399) stack.Reload(step);
    const arch::FrameRegisters leaf = stack.Enter(program.Next());
    without.walker().Reset(stack.bounds());
    // A CPU sample or a mapping walks too, but leaves the memo alone.
    RC_ASSERT((step % 7 == 0 ? with_memo.Walk(leaf) : with_memo.RepeatOrWalk(leaf)) ==
              without.Walk(leaf));
  }
  RC_ASSERT(with_memo.repeats() > 0U);
}

TEST(StackMemo, RemembersStacksThatDifferOnlyFarFromTheLeaf) {
  FakeStack stack;
  FakeRecorder recorder(stack);
  for (const uint8_t depth : {0, 2, 4}) {
    for (int round = 0; round < 3; ++round) {
      for (const Site outer : {Site::kSmall, Site::kOtherSmall}) {
        const Calls calls{{Site::kRoot}, {outer}, {Site::kFramed, depth}, {Site::kSmall}};
        EXPECT_EQ(recorder.RepeatOrWalk(stack.Enter(calls)), FramesOf(calls));
      }
    }
  }
  // Each pair repeats four times, unless its stacks happen to share a slot.
  EXPECT_GE(recorder.repeats(), 8U);
}

TEST(StackMemo, NeverRepeatsGeneratedCode) {
  FakeStack stack;
  FakeRecorder recorder(stack);
  for (int round = 0; round < 3; ++round)
    recorder.RepeatOrWalk(stack.Enter({{Site::kRoot}, {Site::kGenerated}, {Site::kSmall}}));
  EXPECT_EQ(recorder.repeats(), 0U);
}

RC_GTEST_PROP(StackMemo, StaysRightWhenItIsFull, (uint64_t seed)) {
  std::mt19937_64 random(seed);
  FakeStack stack;
  FakeRecorder recorder(stack);
  // Together these have more words than the memo has room for.
  std::vector<Calls> stacks(24, Calls(900, {Site::kSmall}));
  for (Calls& calls : stacks) {
    calls.front() = {Site::kRoot};
    calls[1 + random() % 899] = {Site::kOtherSmall};
    calls.resize(800 + random() % 100);
  }
  for (int step = 0; step < 60; ++step) {
    const Calls& calls = stacks[random() % stacks.size()];
    RC_ASSERT(recorder.RepeatOrWalk(stack.Enter(calls)) == FramesOf(calls));
  }
}

TEST(StackWalker, SendsOnlyWhatHasChanged) {
  FakeStack stack;
  FakeRecorder recorder(stack);
  recorder.Walk(stack.Enter({{Site::kRoot}, {Site::kFramed}, {Site::kSmall}, {Site::kLarge}}));
  recorder.Walk(stack.Enter(
      {{Site::kRoot}, {Site::kFramed}, {Site::kSmall}, {Site::kSavesFp}, {Site::kSmall}}));
  EXPECT_EQ(recorder.last_change().kept_frames, 3);
  EXPECT_EQ(recorder.last_change().word_count, 2);
}

RC_GTEST_PROP(StackWalker, KeepsBothEndsOfADeepStack, (uint64_t seed)) {
  constexpr size_t kHalf = wire::kMaxFrames / 2;
  std::mt19937_64 random(seed);
  FakeStack stack;
  FakeRecorder recorder(stack);
  Calls calls{{Site::kRoot}};
  for (int step = 0; step < 8; ++step) {
    calls.resize(1 + random() % calls.size());
    const size_t depth = random() % 2 == 0 ? wire::kMaxFrames - 1 + random() % 4 : random() % 3000;
    while (calls.size() < depth)
      calls.push_back({random() % 2 == 0 ? Site::kSmall : Site::kFramed});
    Frames expected = FramesOf(calls);
    if (expected.size() > wire::kMaxFrames) {
      expected[kHalf] = static_cast<uint64_t>(Marker::kFramesOmitted);
      expected.erase(expected.begin() + kHalf + 1, expected.end() - kHalf);
    }
    RC_ASSERT(recorder.Walk(stack.Enter(calls)) == expected);
  }
}

TEST(StackWalker, SaysWhereItLacksARule) {
  FakeStack stack;
  FakeRecorder recorder(stack);
  const auto leaf = stack.Enter({{Site::kRoot}, {Site::kUnpublished}, {Site::kLarge}});
  EXPECT_EQ(recorder.walker().Walk(leaf, stack.inputs(), false), WalkOutcome::kUnknownRule);
  EXPECT_EQ(recorder.walker().stuck_at().pc, AddressOf(Site::kUnpublished));
  EXPECT_EQ(recorder.walker().stuck_at().sp, leaf.sp + 4 * sizeof(uintptr_t));
  EXPECT_EQ(recorder.Walk(leaf, /*must_finish=*/true), Marked(Marker::kNoAnswer, {{Site::kLarge}}));
}

TEST(StackWalker, LeavesAHardRuleToTheCollector) {
  FakeStack stack;
  FakeRecorder recorder(stack);
  const auto leaf = stack.Enter({{Site::kRoot}, {Site::kNeedsCopy}, {Site::kLarge}});
  EXPECT_EQ(recorder.walker().Walk(leaf, stack.inputs(), false), WalkOutcome::kNeedsCopy);
  EXPECT_EQ(recorder.Walk(leaf, /*must_finish=*/true),
            Marked(Marker::kUnsupportedRule, {{Site::kLarge}}));
}

TEST(StackWalker, SaysWhyABadFramePointerEndsAStack) {
  FakeStack stack;
  FakeRecorder recorder(stack);
  for (const auto& [site, marker] : {std::pair(Site::kFramed, Marker::kLeftTheStack),
                                     std::pair(Site::kGenerated, Marker::kNoUnwindInfo)}) {
    arch::FrameRegisters leaf = stack.Enter({{Site::kRoot}, {site}});
    for (const uintptr_t fp : {stack.bounds().high, leaf.fp + 1, leaf.sp - 64, uintptr_t{0}}) {
      leaf.fp = fp;
      EXPECT_EQ(recorder.Walk(leaf), Marked(marker, {{site}}));
    }
  }
}

TEST(StackWalker, EndsACycleOfSignalFrames) {
  FakeStack stack;
  const auto leaf = stack.Enter({{Site::kRoot}, {Site::kSignal}});
  const auto places = arch::InterruptedBy(leaf.sp, [](uintptr_t place) { return place; });
  *reinterpret_cast<uintptr_t*>(places.pc) = AddressOf(Site::kSignal);
  *reinterpret_cast<uintptr_t*>(places.sp) = leaf.sp;
  EXPECT_EQ(FakeRecorder(stack).Walk(leaf).front(), static_cast<uint64_t>(Marker::kLeftTheStack));
}

// The pages on both sides of the stack would fault.
RC_GTEST_PROP(StackWalker, ReadsOnlyWhatIsReadableWhateverTheStackHolds, (uint64_t seed)) {
  constexpr size_t kUsedWords = 64;
  std::mt19937_64 random(seed);
  FakeStack stack;
  FakeRecorder recorder(stack);
  const uintptr_t top = stack.bounds().high;
  const auto any_site = [&] { return AddressOf(static_cast<Site>(1 + random() % 7)) + 1; };
  const auto any_place = [&] { return top + 4 * (random() % 160) - 8 * kUsedWords; };
  for (int step = 0; step < 200; ++step) {
    for (uintptr_t& word : stack.words().last(kUsedWords))
      word = random() % 2 == 0 ? any_site() : any_place();
    const arch::FrameRegisters leaf{any_site(), top - 8 * (1 + random() % kUsedWords), any_place()};
    RC_ASSERT(!recorder.Walk(leaf, /*must_finish=*/true).empty());
  }
}

}  // namespace
}  // namespace dowse::testing
