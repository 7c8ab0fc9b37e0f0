// What happens to a process's records while the main loop is busy, and to a stack copy that the
// agent could not prepare the collector for.
#include <gtest/gtest.h>
#include <ucontext.h>

#include <chrono>
#include <cstring>
#include <thread>

#include "arch/registers.h"
#include "support/fake_process.h"

namespace dowse::collector {
namespace {

using testing::FakeProcess;

constexpr size_t kAllocationBytes = wire::AllocationRecord::Length(1);

// Block n is allocated at time n, and has one byte.
bool AllocateOnceThereIsRoom(FakeProcess& process, uint32_t ring, uint64_t number) {
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(60);
  while (!process.HasRoom(ring, kAllocationBytes)) {
    if (std::chrono::steady_clock::now() > deadline) return false;
    std::this_thread::yield();
  }
  process.Allocate(ring, number, 16 * number, 1, 0);
  return true;
}

TEST(Drainer, EmptiesRingsWhileTheBookkeeperIsBusy) {
  constexpr uint64_t kBlocks = 50 * FakeProcess::kRingBytes / kAllocationBytes;
  FakeProcess process(2);
  process.drainer().Start();
  process.drainer().NoteAwake();
  for (uint64_t number = 1; number <= kBlocks; ++number) {
    ASSERT_TRUE(AllocateOnceThereIsRoom(process, number % 2, number));
    // Each of these rounds leaves part of the backlog for the next.
    if (number % 10'000 == 0) process.RunRound(number - 5'000);
  }
  EXPECT_GT(process.drainer().backlog_bytes(), 0U);
  const capture::Model model = testing::ReadBytes(process.Finish(kBlocks + 1)).value();
  EXPECT_EQ(model.ticks.front().live_bytes, kBlocks);
  EXPECT_EQ(process.drainer().backlog_bytes(), 0U);
}

TEST(Drainer, KeepsItsBacklogWithinTheBound) {
  FakeProcess process(1);
  Drainer& drainer = process.drainer();
  drainer.Start();
  drainer.NoteAwake();
  uint64_t number = 0;
  while (drainer.backlog_bytes() < Drainer::kMostBacklogBytes)
    ASSERT_TRUE(AllocateOnceThereIsRoom(process, 0, ++number));
  // However soon the drainer looks again, no more than a ring fits.
  const uint64_t most = number + FakeProcess::kRingBytes / kAllocationBytes;
  for (const auto end = std::chrono::steady_clock::now() + std::chrono::milliseconds(20);
       std::chrono::steady_clock::now() < end;) {
    if (process.HasRoom(0, kAllocationBytes)) AllocateOnceThereIsRoom(process, 0, ++number);
  }
  EXPECT_LE(number, most);
}

[[gnu::noinline, gnu::no_sanitize_address]] void SendOwnStack(FakeProcess& process) {
  struct Copy {
    wire::StackCopyRecord record;
    std::array<uint64_t, 256> stack;
  };
  static Copy copy;
  static ucontext_t context;
  getcontext(&context);
  const greg_t* registers = context.uc_mcontext.gregs;
  copy.record = {.header = {MakeTag(wire::RecordKind::kStackCopy, sizeof copy), process.start()},
                 .address = 16,
                 .size = wire::SampledSize::Of(100, wire::Interval::kExact),
                 .known_registers = 1U << arch::kPc | 1U << arch::kSp | 1U << arch::kFp};
  copy.record.registers[arch::kPc] = registers[REG_RIP];
  copy.record.registers[arch::kSp] = registers[REG_RSP];
  copy.record.registers[arch::kFp] = registers[REG_RBP];
  const auto* words = reinterpret_cast<const volatile uint64_t*>(registers[REG_RSP]);
  for (uint64_t& word : copy.stack) word = *words++;
  process.WriteBytes(0, {reinterpret_cast<const uint8_t*>(&copy), sizeof copy});
  asm volatile("" ::: "memory");
}

TEST(StackCopy, CrossesAModuleThatWasNeverAnnounced) {
  FakeProcess process(1, getpid());
  SendOwnStack(process);
  const capture::Model model = testing::ReadBytes(process.Finish(10)).value();
  const capture::Stack& innermost = model.stacks[model.cells[capture::CellId{1}].stack];
  for (const capture::FrameId frame : {innermost.frame, model.stacks[innermost.caller].frame})
    EXPECT_TRUE(model.modules[model.frames[frame].module].path().ends_with("/unit_tests"));
  EXPECT_TRUE(std::ranges::all_of(process.memory().rules,
                                  [](const wire::RuleEntry& entry) { return entry.key == 0; }));
}

}  // namespace
}  // namespace dowse::collector
