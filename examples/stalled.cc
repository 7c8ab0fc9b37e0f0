// A cache whose readers are slow while the CPU is idle, because a save holds their lock.
#include <atomic>
#include <chrono>
#include <mutex>
#include <thread>
#include <vector>

using namespace std::chrono_literals;

std::mutex cache_mutex;
std::atomic<bool> is_done{false};

[[gnu::noinline]] void Get() { const std::lock_guard hold(cache_mutex); }

[[gnu::noinline]] void Save() {
  const std::lock_guard hold(cache_mutex);
  std::this_thread::sleep_for(30ms);  // Stands for a write to a disk.
}

int main() {
  std::vector<std::thread> readers(3);
  for (std::thread& reader : readers) {
    reader = std::thread([] {
      for (; !is_done; std::this_thread::sleep_for(1ms)) Get();
    });
  }
  for (int i = 0; i < 25; ++i, std::this_thread::sleep_for(10ms)) Save();
  is_done = true;
  for (std::thread& reader : readers) reader.join();
}
