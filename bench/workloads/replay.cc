// replay THREADS
//
// Gives the collector the rings of so many threads that all run at once, however few cores there
// are. Each replaces blocks of its own pool. Prints how many blocks it counts in a second.
#include <array>
#include <chrono>
#include <cstdio>
#include <random>
#include <string>
#include <utility>
#include <vector>

#include "support/fake_process.h"

int main(int /*count*/, char** words) {
  using dowse::testing::FakeProcess;
  using Clock = std::chrono::steady_clock;
  constexpr uint64_t kPoolBlocks = 4096;
  constexpr uint64_t kBlocksPerRound = 512;  // For each thread. They nearly fill its ring.
  constexpr uint64_t kBlocks = 4'000'000;
  const auto threads = static_cast<uint32_t>(std::stoul(words[1]));

  FakeProcess process(threads);
  std::minstd_rand random(1);
  std::vector<std::array<bool, kPoolBlocks>> is_live(threads);
  Clock::duration counting{};
  uint64_t time = 1;
  uint64_t blocks = 0;
  for (; blocks < kBlocks; blocks += kBlocksPerRound * threads) {
    // The threads' records alternate, which is the most work to put in order.
    for (uint64_t i = 0; i < kBlocksPerRound * threads; ++i, time += 2) {
      const uint32_t thread = i % threads;
      const uint64_t slot = random() % kPoolBlocks;
      const uint64_t address = (uint64_t{thread + 1} << 26U) + slot * 288;
      if (std::exchange(is_live[thread][slot], true))
        process.Note(thread, time, dowse::wire::RecordKind::kFree, address);
      process.Allocate(thread, time + 1, address, 16 + random() % 256, slot % FakeProcess::kFrames);
    }
    const auto start = Clock::now();
    process.RunRound(time);
    counting += Clock::now() - start;
  }
  printf("%f\n", static_cast<double>(blocks) / std::chrono::duration<double>(counting).count());
}
