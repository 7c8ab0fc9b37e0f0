// events SCENE: uses the event API in one of several ways.
#include <fcntl.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <dowse/dowse.hpp>

#include <cerrno>
#include <cstring>
#include <map>
#include <string>
#include <thread>
#include <vector>

#include "program.h"

// Made before main, and so before most of a recording's set-up.
static const dowse::Counter<int> early("queue", "depth", "Waiting jobs");
static const dowse::Heap pool("pool");

static void Values() {
  cpu_set_t one{};
  CPU_SET(sched_getcpu(), &one);
  CHECK(sched_setaffinity(0, sizeof one, &one) == 0);
  const int64_t start = dowse_now();
  errno = EDOM;
  for (int64_t i = 1; i <= 100; ++i) dowse_mark(start + i, i * 1000, "db", "query", "größe");
  {
    const dowse::Span span("net", "request", "GET /");
    BurnCpu(20);
  }
  const int64_t end = dowse_now();
  dowse_log(DOWSE_WARNING, "cache", "nearly full");
  dowse_metadata("build", "1.2.3");
  const dowse_counter first = dowse_counters_reserve(2);
  dowse_counter_define(first, DOWSE_COUNTER_INTEGER, "io", "bytes", nullptr);
  dowse_counter_define(first + 1, DOWSE_COUNTER_DOUBLE, "io", "load", "Share of time");
  const dowse_counter ids[] = {first, first + 1};
  dowse_counter_value values[2];
  values[0].integer = INT64_MIN;
  values[1].real = 0.25;
  dowse_counters_set(ids, values, 2);
  for (const int depth : {3, 9, 4}) early.Set(depth);
  CHECK(errno == EDOM);
  printf("%d %d %ld %ld\n", dowse_is_recording(), sched_getcpu(), start, end);
}

static void Files() {
  std::string bytes(3'000'001, 0);
  for (size_t i = 0; i < bytes.size(); ++i) bytes[i] = static_cast<char>(i % 251);
  dowse_embed("memory", bytes.data(), bytes.size());
  dowse_embed("empty", nullptr, 0);
  const int self = open("/proc/self/exe", O_RDONLY);
  CHECK(lseek(self, 7, SEEK_SET) == 7);
  dowse_embed_fd("file", self);
  CHECK(lseek(self, 0, SEEK_CUR) == 7);
  int ends[2];
  CHECK(pipe(ends) == 0 && write(ends[1], "piped", 5) == 5 && close(ends[1]) == 0);
  dowse_embed_fd("pipe", ends[0]);
}

static void Threads() {
  std::vector<std::thread> threads(64);
  for (size_t index = 0; index < threads.size(); ++index) {
    threads[index] = std::thread([index] {
      const std::string name = std::to_string(index);
      const dowse::Counter<size_t> counter("thread", name.c_str());
      const dowse::Label label("parity", index % 2 != 0 ? "odd" : "even");
      for (int i = 0; i < 5000; ++i) const dowse::Span span("work", "step");
      counter.Set(index);
      dowse_log(DOWSE_INFO, "thread", name.c_str());
      dowse_heap_allocated(dowse_heap_register("shared"), index, 100);
    });
  }
  for (std::thread& thread : threads) thread.join();
}

static void Fork() {
  const dowse::Label label("tenant", "acme");
  const dowse::Span span("both", "across");
  const bool is_child = fork() == 0;
  const dowse_counter id = dowse_counters_reserve(1);
  dowse_counter_define(id, DOWSE_COUNTER_INTEGER, "own", "id", nullptr);
  const dowse_counter_value value{static_cast<int64_t>(id)};
  dowse_counters_set(&id, &value, 1);
  early.Set(is_child ? 2 : 1);
  pool.Allocated(nullptr, is_child ? 20 : 10);
  LeakHere(is_child ? 2000 : 1000);
  wait(nullptr);
}

KEEP void FromPool(uintptr_t id, size_t bytes) {
  pool.Allocated(reinterpret_cast<void*>(id), bytes);
}

static void Heaps() {
  for (uintptr_t id = 0; id < 100'000; ++id) FromPool(id, 100);
  for (uintptr_t id = 0; id < 100'000; id += 2) pool.Freed(reinterpret_cast<void*>(id));
  pool.Freed(&pool);
  uintptr_t script[] = {dowse_synthetic_address("inner.lua"), dowse_synthetic_address("outer.lua")};
  const auto backtrace = [](uintptr_t* stack, size_t /*capacity*/, void* frames) -> size_t {
    memcpy(stack, frames, sizeof script);
    return 2;
  };
  dowse_heap_allocated_from(dowse_heap_register("gpu"), 0, 1 << 20, backtrace, script);
}

static void Code() {
  // mov rcx, rdi; 1: dec rcx; jnz 1b; ret
  const unsigned char loop[] = {0x48, 0x89, 0xf9, 0x48, 0xff, 0xc9, 0x75, 0xfb, 0xc3};
  void* code =
      mmap(nullptr, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  memcpy(code, loop, sizeof loop);
  for (const char* name : {"first_loop", "second_loop"}) {
    dowse_name_code(code, sizeof loop, name);
    reinterpret_cast<void (*)(long)>(code)(400'000'000);
  }
}

static void Samples() {
  const uintptr_t stack[] = {dowse_synthetic_address("leaf.py"),
                             dowse_synthetic_address("root.py")};
  dowse_sample(dowse_now(), 7'000'000, stack, 2);
  dowse_sample(dowse_now(), 5'000'000, stack + 1, 1);
}

static void Labels() {
  {
    const dowse::Label tenant("tenant", "acme");
    LeakHere(1000);
    BurnCpu(200);
    const dowse::Label route("route", "/pay");
    LeakHere(200);
  }
  LeakHere(30);
  const dowse_label outer = dowse_label_begin("tenant", "zeta");
  dowse_label_begin("forgotten", "yes");
  dowse_label_end(outer);
  LeakHere(4);
}

KEEP void Spin(long milliseconds) {
  BurnCpu(milliseconds);
  Barrier();
}

static void Everything() {
  Values();
  Samples();
  Labels();
  Heaps();
  dowse_embed("note", "hello", 5);
  for (int i = 0; i < 10; ++i) free(Use(malloc(1 << 20)));
  std::thread([] {
    pthread_setname_np(pthread_self(), "spinner");
    LeakHere(77777);
    Spin(100);
  }).join();
}

// Each line but the last three is one flaw.
static void Misuse() {
  const std::string endless(100'000, 'x');
  const dowse_counter undefined = 999;
  const dowse_counter_value value{};
  dowse_mark(dowse_now(), 1, nullptr, nullptr, nullptr);
  dowse_mark(dowse_now(), -1, "bad", "negative", nullptr);
  dowse_mark(dowse_now(), 1, "bad", "latin\xe9", nullptr);
  dowse_mark(dowse_now(), 1, "bad", endless.c_str(), endless.c_str());
  dowse_log(99, "bad", "severity");
  dowse_log(DOWSE_INFO, "bad", nullptr);
  dowse_metadata("bad", nullptr);
  dowse_embed("bad", nullptr, 5);
  dowse_embed_fd("closed", -1);
  dowse_counters_set(&undefined, &value, 1);
  dowse_counters_set(nullptr, nullptr, 1);
  dowse_counter_define(undefined, DOWSE_COUNTER_INTEGER, "bad", "unreserved", nullptr);
  dowse_name_code(nullptr, 1, nullptr);
  dowse_sample(0, 1, nullptr, 3);
  dowse_heap_allocated(dowse_heap_register(nullptr), 1, 1);
  dowse_label_end(dowse_label_begin(nullptr, endless.c_str()));
  CHECK(dowse_counters_reserve(1 << 30) == 0);
  dowse_log(DOWSE_ERROR, "\x1b]0;title\a", "\x1b[2J\r\n\xc2\x9b");
  dowse_mark(dowse_now(), 1, "good", "\x1b[31mred", nullptr);
}

int main(int /*count*/, char** words) {
  const std::map<std::string, void (*)()> scenes = {
      {"values", Values},   {"files", Files},
      {"threads", Threads}, {"fork", Fork},
      {"heaps", Heaps},     {"code", Code},
      {"samples", Samples}, {"labels", Labels},
      {"misuse", Misuse},   {"everything", Everything}};
  scenes.at(words[1])();
}
