// Uses memory in the way that its argument names.
#include <pthread.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include <array>
#include <atomic>
#include <cstring>
#include <string_view>
#include <thread>
#include <vector>

#include "program.h"

constexpr size_t kPage = 4096;
constexpr size_t kMegabyte = 1 << 20;
constexpr int kAnonymous = MAP_PRIVATE | MAP_ANONYMOUS;

[[gnu::always_inline]] inline char* Map(size_t bytes, void* at = nullptr) {
  void* start =
      mmap(at, bytes, PROT_READ | PROT_WRITE, kAnonymous | (at != nullptr ? MAP_FIXED : 0), -1, 0);
  CHECK(start != MAP_FAILED);
  return static_cast<char*>(start);
}

KEEP void Halves() {
  char* start = Map(32 * kPage);
  memset(start, 1, 32 * kPage);
  CHECK(munmap(start + 16 * kPage, 16 * kPage) == 0);
}

KEEP char* Original(size_t bytes) { return Map(bytes); }
KEEP void Overlay(char* at) { Map(2 * kPage, at); }
KEEP void Remap(char* old) { CHECK(mremap(old, kPage, 7 * kPage, MREMAP_MAYMOVE) != MAP_FAILED); }
KEEP void Raw() { CHECK(syscall(SYS_mmap, 0, kPage + 1, PROT_READ, kAnonymous, -1, 0) > 0); }

void Edit() {
  char* start = Original(10 * kPage);
  CHECK(munmap(start + kPage, 1) == 0);
  CHECK(munmap(start + 1, kPage) != 0);
  CHECK(mremap(start, kPage, 9 * kPage, 0) == MAP_FAILED);
  Overlay(start + 4 * kPage);
  Remap(Original(kPage));
  Raw();
}

// Each thread is often given the address that another has just unmapped.
void Race() {
  std::array<std::thread, 4> threads;
  for (std::thread& thread : threads) {
    thread = std::thread([] {
      for (int i = 0; i < 5000; ++i) {
        char* start = Original(kPage);
        CHECK(i % 10 == 0 || munmap(start, kPage) == 0);
      }
    });
  }
  for (std::thread& thread : threads) thread.join();
}

std::array<char, 5 * kMegabyte> variables;

// Known amounts of each kind of resident memory, and much that is never touched.
void Parts() {
  static std::atomic<bool> is_deep;
  std::thread([] {
    std::array<char, 3 * kMegabyte> frame;
    Use(memset(frame.data(), 1, frame.size()));
    is_deep = true;
    pause();
  }).detach();
  while (!is_deep) std::this_thread::yield();
  Use(memset(variables.data(), 1, variables.size()));
  memset(Original(100 * kMegabyte), 1, 20 * kMegabyte);
  Use(memset(Use(malloc(200 * kMegabyte)), 1, 8 * kMegabyte));
  std::vector<void*> blocks(8192);
  for (void*& block : blocks) block = memset(Use(malloc(kPage)), 1, kPage);
  for (size_t i = 0; i < blocks.size(); i += 2) free(blocks[i]);
}

KEEP void Hog() {
  for (int i = 0; i < 1024; ++i) {
    Use(memset(Use(malloc(kMegabyte)), 1, kMegabyte));
    usleep(2000);
  }
}

int main(int /*count*/, char** words) {
  const std::string_view mode = words[1];
  for (int i = 0; mode == "halves" && i < 100; ++i) Halves();
  if (mode == "edit") Edit();
  if (mode == "race") Race();
  if (mode == "parts") Parts();
  if (mode == "hog") Hog();
  if (mode == "hog-without-main") {
    std::thread(Hog).detach();
    pthread_exit(nullptr);
  }
  SayOk();
}
