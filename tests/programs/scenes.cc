// Small programs that a report or the page could misread. The first argument chooses one.
#include <dowse/dowse.h>
#include <pthread.h>
#include <sys/wait.h>

#include <cstring>
#include <map>
#include <string>
#include <thread>
#include <vector>

#include "program.h"

constexpr size_t kMiB = 1 << 20;

KEEP void* Make(size_t size) { return Use(malloc(size)); }

template <int kNumber>
[[gnu::noipa]] void Client() {
  for (int i = 0; i < 100; ++i) Use(Make(kNumber * 1000));
}

KEEP void Steady() { Use(malloc(128 * kMiB)); }

KEEP void Spike(size_t size) {
  void* block = Use(malloc(size));
  usleep(30'000);
  free(block);
}

KEEP void TwoCalls() {
  Use(Make(16));
  Use(Make(50 * kMiB));  // The large call.
}

KEEP void TwoLines(size_t size) {
  Use(malloc(9 * kMiB));
  Use(malloc(size));  // The line that grows.
}

KEEP void OldCaller(size_t size) { TwoLines(size), Barrier(); }
KEEP void NewCaller(size_t size) { TwoLines(size), Barrier(); }

struct Table {
  [[gnu::noipa]] void operator()() const { Use(malloc(1000)); }
  [[gnu::noipa]] void operator[](int) const { Use(malloc(30'000)); }
};

namespace app {
template <typename Key, typename Value>
struct CacheOfRecentAnswers {
  [[gnu::noipa]] void Put() { Use(malloc(kMiB)); }
};
}  // namespace app

void Set(double value) {
  static const dowse_counter id = dowse_counters_reserve(1);
  dowse_counter_define(id, DOWSE_COUNTER_DOUBLE, "queue", "load", "");
  dowse_counter_value number;
  number.real = value;
  dowse_counters_set(&id, &number, 1);
}

void Spikes() {
  Steady();
  for (const size_t size : {64 * kMiB, 256 * kMiB}) {
    Set(1);
    usleep(400'000);
    Set(static_cast<double>(size) / kMiB);
    Spike(size);
  }
  Set(1);
  usleep(400'000);
}

void Events() {
  const int64_t start = dowse_now();
  for (int step = 0; step < 10; ++step) {
    dowse_log(step == 7 ? DOWSE_ERROR : DOWSE_INFO, "job",
              ("step " + std::to_string(step)).c_str());
    const int64_t now = dowse_now();
    usleep(20'000);
    dowse_mark(now, dowse_now() - now, "job", "step", "");
  }
  dowse_mark(start, dowse_now() - start, "job", "whole", "");
  const pid_t child = fork();
  Set(child == 0 ? 0.0004 : 5);
  if (child == 0) _exit(0);
  wait(nullptr);
}

void ManyMarks() {
  for (int i = 0; i < 450'000; ++i) {
    dowse_mark(dowse_now(), i == 333'337 ? 5'000'000 : 100 + i % 7, "db", "query", "");
    if (i % 2000 == 0) usleep(2000);
  }
}

void Twins() {
  std::vector<std::thread> threads;
  for (long i = 1; i <= 3; ++i) {
    threads.emplace_back([i] {
      pthread_setname_np(pthread_self(), "worker");
      BurnCpu(100 * i);
      Make(i * kMiB);
    });
  }
  for (std::thread& thread : threads) thread.join();
}

int main(int count, char** words) {
  const std::string scene = words[1];
  if (scene == "wrapper") Client<1>(), Client<2>(), Client<3>(), Client<4>(), Client<9>();
  if (scene == "template")
    app::CacheOfRecentAnswers<std::string, std::map<std::string, std::vector<std::string>>>().Put();
  if (scene == "untouched") Steady();
  if (scene == "calls") TwoCalls(), Spike(100);
  if (scene == "lines") (count > 2 ? NewCaller : OldCaller)(count > 2 ? 3 * kMiB : kMiB);
  if (scene == "operators") Table()(), Table()[0];
  if (scene == "spikes") Spikes();
  if (scene == "events") Events();
  if (scene == "marks") ManyMarks();
  if (scene == "twins") Twins();
  if (scene == "title") {
    const size_t room = words[1] + strlen(words[1]) - words[0];
    strncpy(words[0], "shop: cashier", room);
    Steady();
    getchar();
  }
}
