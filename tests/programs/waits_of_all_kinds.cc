// Each thread waits in its own way for 400 ms.
#include <poll.h>

#include <array>
#include <condition_variable>
#include <mutex>
#include <shared_mutex>
#include <thread>

#include "program.h"

static std::mutex held, unheld;
static std::shared_mutex written;
static std::condition_variable never;
static std::array<int, 2> empty, full;

KEEP void AwaitMutex() { const std::lock_guard hold(held); }
KEEP void ReadCatalog() { const std::shared_lock hold(written); }
KEEP void AwaitWork() {
  std::unique_lock hold(unheld);
  never.wait(hold, [] { return false; });
}
KEEP void Nap() { std::this_thread::sleep_for(std::chrono::seconds(100)); }
KEEP void AwaitBytes() {
  char byte = 0;
  CHECK(read(empty[0], &byte, 1) == 1);
}
KEEP void AwaitRoom() {
  static std::array<char, 1 << 21> bytes;
  CHECK(write(full[1], bytes.data(), bytes.size()) > 0);
}
KEEP void AwaitEvent() {
  pollfd wanted{empty[0], POLLIN, 0};
  CHECK(poll(&wanted, 1, -1) == 1);
}

int main() {
  CHECK(pipe(empty.data()) == 0 && pipe(full.data()) == 0);
  held.lock();
  written.lock();
  for (auto* wait : {AwaitMutex, ReadCatalog, AwaitWork, Nap, AwaitBytes, AwaitRoom, AwaitEvent})
    std::thread(wait).detach();
  usleep(400'000);
  _exit(0);
}
