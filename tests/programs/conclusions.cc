// Small programs from whose counts it is easy to draw the wrong conclusion. The first argument
// chooses one.
#include <sys/mman.h>
#include <sys/wait.h>

#include <cstdio>
#include <string>
#include <vector>

#include "verdicts/verdict.h"

constexpr size_t kMegabyte = 1 << 20;

// Waits for dowse to have had a look.
void Stay() { std::this_thread::sleep_for(std::chrono::milliseconds(700)); }

std::vector<void*> FillHeap() {
  std::vector<void*> blocks(400'000);
  for (void*& block : blocks) block = memset(Use(malloc(200)), 1, 200);
  return blocks;
}

// The last block pins the heap, so that RSS stays as it is.
void FreeAll(bool stays) {
  const std::vector<void*> blocks = FillHeap();
  Use(malloc(200));
  for (void* block : blocks) free(block);
  if (stays) Stay();
}

char* MapPages(size_t bytes, int flags = MAP_PRIVATE) {
  return static_cast<char*>(
      mmap(nullptr, bytes, PROT_READ | PROT_WRITE, flags | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0));
}

KEEP char* Pool(size_t bytes) {
  return static_cast<char*>(Use(mmap(nullptr, bytes, PROT_READ | PROT_WRITE,
                                     MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0)));
}
KEEP void Reserve() { Use(Pool(512 * kMegabyte)); }
KEEP void Expand() { Use(memset(Pool(64 << 10), 1, 64 << 10)); }
KEEP void Untouched() {
  Use(mmap(nullptr, kMegabyte, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0));
}

void BriefPool() {
  std::vector<char*> pools(80);
  for (char*& pool : pools) memset(pool = Pool(kMegabyte), 1, kMegabyte);
  for (char* pool : pools) munmap(pool, kMegabyte);
}

KEEP void Hold() { Use(memset(MAKE(char, 10 * kMegabyte), 1, 10 * kMegabyte)); }

template <typename Work>
void InChildren(int count, bool at_once, Work work) {
  for (int i = 0; i < count; ++i) {
    if (fork() == 0) work(), _exit(0);
    if (!at_once) wait(nullptr);
  }
  while (wait(nullptr) > 0) {
  }
}

void ShareMemory() {
  constexpr size_t kBytes = 64 * kMegabyte;
  char* shared = MapPages(kBytes, MAP_SHARED);
  InChildren(3, /*at_once=*/true, [&] {
    memset(shared, 1, kBytes);
    Hold();
    Stay(), Stay();
  });
}

KEEP void SlowLeak() { MAKE(char, 250); }
KEEP void Churn(void*& block) {
  free(block);
  block = MAKE(char, 1000);
}

void LeakBesideChurn() {
  std::vector<void*> blocks(20'000);
  for (void*& block : blocks) Churn(block);
  size_t next = 0;
  Paced([&](int /*step*/) {
    SlowLeak();
    for (int i = 0; i < 2000; ++i) Churn(blocks[next++ % blocks.size()]);
  });
}

KEEP void Spike(size_t bytes) { free(Use(malloc(bytes))); }

// Prints the true peak.
void BriefSpike(size_t bytes) {
  std::vector<void*> blocks(10'000);
  for (size_t i = 0; i < 300'000; ++i) {
    Churn(blocks[i * 7919 % blocks.size()]);
    if (i == 200'000) Spike(bytes);
  }
  printf("%zu\n", bytes + blocks.size() * (1000 + sizeof(void*)));
}

// Two lines, of which the lighter is the one that changes.
KEEP void TwoLines(size_t bytes) {
  MAKE(char, 900'000);
  MAKE(char, bytes);  // changes
}

// Both allocate at one place inside libc.
KEEP void OpenNull() { Use(fopen("/dev/null", "re")); }
KEEP void OpenZero() { Use(fopen("/dev/zero", "re")); }

// Its children share all that it has, and are soon gone.
void ForkBriefly() {
  for (int i = 0; i < 6; ++i) Hold();
  Stay();
  InChildren(4, /*at_once=*/true,
             [] { std::this_thread::sleep_for(std::chrono::milliseconds(50)); });
}

void FillInChild() {
  void* block = Use(malloc(60 * kMegabyte));
  InChildren(1, /*at_once=*/false, [&] { Use(memset(block, 1, 60 * kMegabyte)); });
}

char variables[40 * kMegabyte];

int main(int count, char** words) {
  const std::string mode = words[1];
  const size_t number = count > 2 ? std::stoul(words[2]) : 0;
  if (mode == "free-at-exit") FreeAll(/*stays=*/false);
  if (mode == "free-and-stay") FreeAll(/*stays=*/true);
  if (mode == "brief-pool") BriefPool();
  if (mode == "reserve") Reserve(), Paced([](int /*step*/) { Expand(), Untouched(); });
  if (mode == "one-by-one") InChildren(6, /*at_once=*/false, Hold);
  if (mode == "fork-briefly") ForkBriefly();
  if (mode == "fill-in-child") FillInChild();
  if (mode == "variables") Use(memset(variables, 1, sizeof variables));
  if (mode == "small-pools")
    InChildren(16, /*at_once=*/true,
               [] { Use(memset(Pool(5 * kMegabyte), 1, 5 * kMegabyte)), Stay(); });
  for (int i = 0; mode == "aligned" && i < 10'000; ++i)
    Use(memset(aligned_alloc(4096, 512), 1, 512));
  if (mode == "share") ShareMemory();
  if (mode == "slow-leak") LeakBesideChurn();
  if (mode == "spike") BriefSpike(number);
  if (mode == "two-lines") TwoLines(number);
  for (int i = 0; mode == "callers" && i < 100; ++i) (i < 70 ? OpenNull : OpenZero)();
  for (int i = 0; mode == "empty-blocks" && i < 1000; ++i) Use(malloc(0));  // NOLINT
}
