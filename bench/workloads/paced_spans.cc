// paced_spans COUNT: two threads each record that many spans, at a million a second if they can.
// Prints the rate that they reached.
#include <chrono>
#include <cstdio>
#include <dowse/dowse.hpp>
#include <string>
#include <thread>

int main(int /*count*/, char** words) {
  constexpr long kBatch = 1000;
  const long count = std::stol(words[1]);
  const auto start = std::chrono::steady_clock::now();
  const auto record = [&] {
    for (long done = 0; done < count; ++done) {
      if (done % kBatch == 0)
        std::this_thread::sleep_until(start + std::chrono::microseconds(done));
      const dowse::Span span("bench", "step", "message");
    }
  };
  std::thread other(record);
  record();
  other.join();
  const std::chrono::duration<double> took = std::chrono::steady_clock::now() - start;
  printf("%f\n", static_cast<double>(count) / took.count());
}
