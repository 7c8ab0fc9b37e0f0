// Keeps meeting new stacks, threads, labels and code, while its heap stays flat. It obeys one
// command for each line of its input, and answers as puppet does.
#include <dlfcn.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include <cstring>
#include <dowse/dowse.hpp>
#include <functional>
#include <iostream>
#include <map>
#include <string>
#include <thread>
#include <vector>

#include "program.h"

using Text = const std::string&;

static unsigned serial;
static std::vector<void*> hoard;

KEEP void Brief() { free(Use(malloc(3000))); }

KEEP void Leak() {
  LeakHere(1000);
  Barrier();
}

// Each path has a stack of its own.
KEEP void Descend(unsigned path, int depth) {
  if (depth == 0) {
    Brief();
  } else if (path % 2 != 0) {
    Descend(path / 2, depth - 1);
    asm volatile("nop");
  } else {
    Descend(path / 2, depth - 1);
  }
  Barrier();
}

KEEP void Hoard(size_t blocks) {
  hoard.reserve(blocks);
  while (hoard.size() < blocks) hoard.push_back(malloc(100));
}

static void NewStack() { Descend(++serial * 2654435761U, 30); }

static void OnThread(const char* name, const std::function<void()>& work) {
  std::thread([&] {
    pthread_setname_np(pthread_self(), name);
    work();
  }).join();
}

// As a JIT compiler would, it puts new code where old code was.
static void ThroughNewCode(Text name, void (*work)()) {
  constexpr size_t kSlots = 2048;
  constexpr size_t kSlotBytes = 16;
  // push rbp; mov rbp, rsp; call rdi; pop rbp; ret
  const unsigned char calls[] = {0x55, 0x48, 0x89, 0xe5, 0xff, 0xd7, 0x5d, 0xc3};
  static auto* const slots =
      static_cast<char*>(mmap(nullptr, kSlots * kSlotBytes, PROT_READ | PROT_WRITE | PROT_EXEC,
                              MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  static size_t count = 0;
  char* code = slots + count++ % kSlots * kSlotBytes;
  memcpy(code, calls, sizeof calls);
  dowse_name_code(code, sizeof calls, name.c_str());
  reinterpret_cast<void (*)(void (*)())>(code)(work);
}

static void InChild() {
  ++serial;
  const pid_t child = fork();
  if (child == 0) {
    NewStack();
    _exit(0);
  }
  CHECK(waitpid(child, nullptr, 0) == child);
}

static void CallPlugin(Text path) {
  void* library = dlopen(path.c_str(), RTLD_NOW);
  CHECK(library != nullptr);
  reinterpret_cast<void (*)()>(dlsym(library, "Entry"))();
  dlclose(library);
}

static void Describe(Text version) {
  dowse_metadata("version", version.c_str());
  const std::string settings(10'000, version[0]);
  dowse_embed("settings", settings.data(), settings.size());
  const std::string large(2 << 20, 'x');
  dowse_embed("large", large.data(), large.size());
}

static std::function<void(Text)> Repeating(const std::function<void()>& step) {
  return [step](Text count) {
    for (long left = std::stol(count); left > 0; --left) step();
  };
}

int main() {
  const std::map<std::string, std::function<void(Text)>> commands = {
      {"hello", [](Text) {}},
      {"stacks", Repeating(NewStack)},
      {"threads", Repeating([] { OnThread("brief", Brief); })},
      {"children", Repeating(InChild)},
      {"labels", Repeating([] {
         const dowse::Label label("request", std::to_string(++serial).c_str());
         Brief();
       })},
      {"code", Repeating([] { ThroughNewCode("brief_" + std::to_string(++serial), Brief); })},
      {"plugin", CallPlugin},
      {"leak",
       [](Text name) {
         OnThread(name.c_str(), [&] {
           const dowse::Label label("owner", name.c_str());
           ThroughNewCode(name, Leak);
         });
       }},
      {"describe", Describe},
      {"count",
       [](Text value) {
         static const dowse::Counter<long> counter("test", "depth");
         counter.Set(std::stol(value));
       }},
      {"churn", Repeating(Brief)},
      {"hoard", [](Text blocks) { Hoard(std::stoul(blocks)); }},
      {"release",
       [](Text) {
         for (void* block : hoard) free(block);
         hoard = std::vector<void*>();
       }},
  };
  for (std::string command, argument; std::cin >> command && std::getline(std::cin, argument);) {
    commands.at(command)(argument.substr(argument.empty() ? 0 : 1));
    std::cout << getpid() << " " << dowse_is_recording() << std::endl;
  }
}
