// sysprof_user SCENE: knows nothing of dowse, and uses libsysprof-capture's collector.
#include <execinfo.h>
#include <sys/wait.h>
#include <sysprof-capture.h>

#include <csignal>
#include <cstring>
#include <fstream>
#include <map>
#include <string>
#include <thread>
#include <vector>

#include "program.h"

static int Backtrace(SysprofCaptureAddress* addresses, unsigned capacity, void* /*unused*/) {
  return backtrace(reinterpret_cast<void**>(addresses), static_cast<int>(capacity));
}

static void Marks(const char* name, int count) {
  for (int i = 1; i <= count; ++i)
    sysprof_collector_mark(SYSPROF_CAPTURE_CURRENT_TIME, i, "toy", name, "größe");
}

KEEP void Pooled(uint64_t address, int64_t bytes) {
  sysprof_collector_allocate(address, bytes, Backtrace, nullptr);
  Barrier();
}

KEEP void Sampled() {
  sysprof_collector_sample(Backtrace, nullptr);
  Barrier();
}

static void Count(const char* name, int64_t last) {
  SysprofCaptureCounter counter{
      "toy", "", "", sysprof_collector_request_counters(1), SYSPROF_CAPTURE_COUNTER_INT64, {}};
  CHECK(snprintf(counter.name, sizeof counter.name, "%s", name) > 0);
  sysprof_collector_define_counters(&counter, 1);
  const unsigned id = counter.id;
  for (SysprofCaptureCounterValue value{1}; value.v64 <= last; ++value.v64)
    sysprof_collector_set_counters(&id, &value, 1);
}

// Both threads' counters have the id 1, and one thread frees what the other has allocated.
static void Values() {
  Marks("main", 100);
  sysprof_collector_log(1 << 4, "toy", "nearly full");
  Count("first", 3);
  for (uint64_t address = 1; address <= 1000; ++address) Pooled(address, 100);
  std::thread([] {
    Count("second", 7);
    for (uint64_t address = 1; address <= 600; ++address) Pooled(address, 0);
    for (int i = 0; i < 5; ++i) Sampled();
  }).join();
  LeakHere(12345);
}

static void Threads() {
  for (int round = 0; round < 50; ++round) {
    std::vector<std::thread> threads(8);
    for (std::thread& thread : threads) thread = std::thread(Marks, "worker", 100);
    for (std::thread& thread : threads) thread.join();
  }
}

// As a wild pointer would. `offset` is from the start of the only ring.
static void Break(size_t offset) {
  std::thread([offset] {
    CHECK(sysprof_collector_is_active());
    std::ifstream maps("/proc/self/maps");
    std::string line;
    while (std::getline(maps, line) && line.find("dowse-sysprof") == std::string::npos) continue;
    auto* ring = reinterpret_cast<uint32_t*>(std::stoul(line, nullptr, 16));
    ring[offset / sizeof *ring] = 3;
    if (offset != 4) ring[1] = 64;
    std::thread(Marks, "sound", 10).join();
    SayOk();
    _exit(0);
  }).join();
}

// Its parent is dowse, which then reads nothing.
static void Flood() {
  CHECK(sysprof_collector_is_active());
  CHECK(kill(getppid(), SIGSTOP) == 0);
  Marks("flood", 200'000);
  CHECK(kill(getppid(), SIGCONT) == 0);
}

int main(int /*count*/, char** words) {
  const std::map<std::string, void (*)()> scenes = {{"values", Values},
                                                    {"threads", Threads},
                                                    {"bad_position", [] { Break(4); }},
                                                    {"bad_frame", [] { Break(4096); }},
                                                    {"flood", Flood}};
  scenes.at(words[1])();
  SayOk();
}
