// churn PAIRS THREADS
//
// An allocation storm: replaces random slots of a pool with blocks of 16 to 527 bytes, from 64 call
// paths about 20 frames deep.
#include <array>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <string>
#include <thread>
#include <vector>

namespace {

struct State {
  uint64_t random;
  std::array<void*, 4096> pool;
};

[[gnu::noinline]] void ReplaceBlocks(State& state) {
  for (int i = 0; i < 8; ++i) {
    state.random ^= state.random << 13U;
    state.random ^= state.random >> 7U;
    state.random ^= state.random << 17U;
    void*& slot = state.pool[state.random & 4095U];
    free(slot);
    slot = malloc(16 + (state.random >> 20U & 511U));
    *static_cast<volatile char*>(slot) = 1;
  }
}

template <int Depth, int Side>
[[gnu::noipa]] void Descend(State& state, unsigned path) {
  volatile char frame[96];
  frame[0] = Side;
  if constexpr (Depth == 0) {
    ReplaceBlocks(state);
  } else if (Depth <= 6 && (path & 1U) != 0) {
    Descend<Depth - 1, 1>(state, path >> 1U);
  } else {
    Descend<Depth - 1, 0>(state, Depth <= 6 ? path >> 1U : path);
  }
  frame[1] = frame[0];
}

void Work(long pairs, uint64_t seed) {
  auto* state = new State{seed, {}};
  for (long i = 0; i < pairs / 8; ++i) Descend<15, 0>(*state, i & 63);
  for (void* block : state->pool) free(block);
  delete state;
}

}  // namespace

int main(int count, char** words) {
  constexpr uint64_t kSeed = 88172645463325252;
  const long pairs = count > 1 ? std::stol(words[1]) : 20'000'000;
  const int threads = count > 2 ? std::stoi(words[2]) : 1;
  std::vector<std::thread> others;
  for (int i = 1; i < threads; ++i) others.emplace_back(Work, pairs, kSeed + i);
  Work(pairs, kSeed);
  for (std::thread& other : others) other.join();
  puts("ok");
}
