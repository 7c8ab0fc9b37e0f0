// Obeys one command for each line of its input, and answers each with its pid. So a test can wait
// for any moment of its life.
#include <dlfcn.h>
#include <pthread.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <csignal>
#include <cstring>
#include <fstream>
#include <functional>
#include <future>
#include <iostream>
#include <map>
#include <random>
#include <string>
#include <thread>

#include "program.h"

using Text = const std::string&;

static volatile sig_atomic_t signals_seen;
static void* kept;
static void (*plugin_entry)();
static std::promise<void> wake_up;
static std::future<void> sleeper;

KEEP void Churn(long pairs) {
  for (; pairs > 0; pairs--) free(Use(malloc(100)));
}

KEEP void Keep(size_t bytes) { kept = Use(malloc(bytes)); }

KEEP void Worker(Text name) {
  pthread_setname_np(pthread_self(), name.c_str());
  LeakHere(5000);
  Barrier();
}

// As a wild pointer would, over the start of each mapping that it shares with the collector.
static void Scribble(unsigned seed) {
  std::ifstream maps("/proc/self/maps");
  std::mt19937 random(seed);
  for (std::string line; std::getline(maps, line);) {
    if (line.find("memfd:dowse") == std::string::npos) continue;
    auto* byte = reinterpret_cast<unsigned char*>(std::stoul(line, nullptr, 16));
    auto* end =
        reinterpret_cast<unsigned char*>(std::stoul(line.substr(line.find('-') + 1), nullptr, 16));
    for (; byte != end; ++byte) *byte = random();
  }
}

KEEP void Sleeper() {
  wake_up.get_future().wait();
  LeakHere(7000);
  BurnCpu(100);
  Barrier();
}

// Each path has a stack of its own.
KEEP void Descend(unsigned path, int depth) {
  if (depth == 0) {
    LeakHere(8);
  } else if (path % 2 != 0) {
    Descend(path / 2, depth - 1);
    asm volatile("nop");
  } else {
    Descend(path / 2, depth - 1);
  }
  Barrier();
}

static void InChild(Text bytes) {
  const pid_t child = fork();
  if (child == 0) {
    LeakHere(std::stoul(bytes));
    _exit(0);
  }
  int status = 1;
  CHECK(waitpid(child, &status, 0) == child && status == 0);
}

int main() {
  const std::map<std::string, std::function<void(Text)>> commands = {
      {"hello", [](Text) {}},
      {"leak", [](Text bytes) { LeakHere(std::stoul(bytes)); }},
      {"churn", [](Text pairs) { Churn(std::stol(pairs)); }},
      {"keep", [](Text bytes) { Keep(std::stoul(bytes)); }},
      {"release", [](Text) { free(kept); }},
      {"thread", [](Text name) { std::thread(Worker, name).join(); }},
      {"load",
       [](Text path) {
         plugin_entry =
             reinterpret_cast<void (*)()>(dlsym(dlopen(path.c_str(), RTLD_NOW), "Entry"));
       }},
      {"call", [](Text) { plugin_entry(); }},
      {"sleeper", [](Text) { sleeper = std::async(std::launch::async, Sleeper); }},
      {"wake",
       [](Text) {
         wake_up.set_value();
         sleeper.get();
       }},
      {"stacks",
       [](Text count) {
         for (unsigned path = std::stoul(count); path-- != 0;) Descend(path, 20);
       }},
      {"fork", InChild},
      {"burn", [](Text milliseconds) { BurnCpu(std::stol(milliseconds)); }},
      {"exec", [](Text path) { execl(path.c_str(), path.c_str(), nullptr); }},
      {"hooked",
       [](Text expected) {
         Dl_info found{};
         CHECK(dladdr(Use(reinterpret_cast<void*>(malloc)), &found) != 0);
         CHECK((strstr(found.dli_fname, "dowse") != nullptr) == (expected == "yes"));
       }},
      {"scribble", [](Text seed) { Scribble(std::stoul(seed)); }},
      {"catch",
       [](Text number) {
         CHECK(signal(std::stoi(number), [](int) { signals_seen = signals_seen + 1; }) != SIG_ERR);
       }},
      // NOLINTNEXTLINE(concurrency-mt-unsafe): the call under test
      {"exit", [](Text code) { exit(std::stoi(code)); }},
      {"_exit", [](Text code) { _exit(std::stoi(code)); }},
      {"raw_exit", [](Text code) { syscall(SYS_exit_group, std::stoi(code)); }},
      {"abort", [](Text) { abort(); }},
      {"crash", [](Text) { *static_cast<volatile int*>(Use(nullptr)) = 0; }},
      {"kill", [](Text) { CHECK(raise(SIGKILL) == 0); }},
  };
  for (std::string command, argument; std::cin >> command && std::getline(std::cin, argument);) {
    commands.at(command)(argument.substr(argument.empty() ? 0 : 1));
    std::cout << getpid() << " " << signals_seen << std::endl;
  }
}
