#include "collector/guardrail_watch.h"

#include <unistd.h>

#include <utility>

#include "base/units.h"
#include "process/facts.h"
#include "process/threads.h"

namespace dowse::collector {
namespace {

using namespace std::chrono_literals;

// Naming a program's first stacks is a burst of work, which a shorter average would punish.
constexpr auto kShareWindow = 10s;

uint64_t OwnCpuNanoseconds() { return process::CpuNanosecondsOf(getpid()).value_or(0); }

}  // namespace

GuardrailWatch::GuardrailWatch(const Guardrails& limits)
    : limits_(limits), first_cpu_ns_(OwnCpuNanoseconds()) {}

std::string GuardrailWatch::Check() {
  const Time now = std::chrono::steady_clock::now();
  if (now < next_look_) return "";
  next_look_ = now + 1s;
  const uint64_t bytes =
      limits_.memory_bytes != 0 ? process::StatusFile(getpid()).anonymous_bytes() : 0;
  if (bytes > limits_.memory_bytes) {
    return fmt::format("dowse used {} of memory, and its limit is {}",
                       FormatBytes(static_cast<double>(bytes)),
                       FormatBytes(static_cast<double>(limits_.memory_bytes)));
  }
  const uint64_t cpu_ns = OwnCpuNanoseconds();
  if (limits_.cpu_ns != 0 && cpu_ns - first_cpu_ns_ > limits_.cpu_ns) {
    const uint64_t used_ns = cpu_ns - std::exchange(first_cpu_ns_, cpu_ns);
    return fmt::format("dowse used {} of CPU time, and its limit is {}", FormatDuration(used_ns),
                       FormatDuration(limits_.cpu_ns));
  }
  if (limits_.cpu_share == 0 || now < window_start_ + kShareWindow) return "";
  const std::chrono::duration<double, std::nano> window = now - std::exchange(window_start_, now);
  const double share =
      static_cast<double>(cpu_ns - std::exchange(window_cpu_ns_, cpu_ns)) / window.count();
  if (share <= limits_.cpu_share) return "";
  return fmt::format("dowse used {:.3g}% of a core, and its limit is {:.3g}%", 100 * share,
                     100 * limits_.cpu_share);
}

}  // namespace dowse::collector
