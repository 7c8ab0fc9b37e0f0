#include "collector/guardrails/guardrail_policy.h"

#include <unistd.h>

#include <algorithm>
#include <bit>
#include <utility>

#include "base/units.h"
#include "process/facts.h"
#include "process/threads.h"

namespace dowse::collector {
namespace {

using namespace std::chrono_literals;

// Naming a program's first stacks is a burst of work, which a shorter average would punish.
constexpr auto kShareWindow = 10s;
constexpr auto kLongestRemedy = 10s;

// How often a limit may be found passed, with no remedy that would meet it, before a recording
// ends.
constexpr int kPatienceWithoutHope = 3;
constexpr int kPatienceWithHope = 30;  // The estimates promise more than forgetting gives.

constexpr uint64_t kMostNanosecondsPerSample = 200'000;

const GuardrailPolicy::Recordings::value_type& WithMost(
    const GuardrailPolicy::Recordings& recordings, uint64_t Usage::*amount) {
  return *std::ranges::max_element(recordings, {},
                                   [amount](const auto& entry) { return entry.second.*amount; });
}

double Ratio(uint64_t part, uint64_t whole) {
  return static_cast<double>(part) / static_cast<double>(whole);
}

}  // namespace

GuardrailPolicy::Total GuardrailPolicy::Total::OfThisProcess() {
  return {process::StatusFile(getpid()).anonymous_bytes(),
          process::CpuNanosecondsOf(getpid()).value_or(0)};
}

GuardrailPolicy::GuardrailPolicy(const Guardrails& limits, std::string subject, Time now,
                                 uint64_t cpu_ns)
    : limits_(limits),
      subject_(std::move(subject)),
      next_look_(now),
      since_total_{now, cpu_ns},
      window_{now, cpu_ns} {}

bool GuardrailPolicy::IsDue(Time now) const {
  return now >= next_look_ &&
         (limits_.memory_bytes != 0 || limits_.cpu_ns != 0 || limits_.cpu_share != 0);
}

std::optional<Remedy> GuardrailPolicy::Check(Time now, const Total& total,
                                             const Recordings& recordings) {
  next_look_ = now + 950ms;  // A caller that wakes each second must not miss every other look.
  if (recordings.empty()) return std::nullopt;
  if (auto remedy = CheckCpuTotal(now, total.cpu_ns, recordings)) return remedy;
  if (auto remedy = CheckCpuShare(now, total.cpu_ns, recordings)) return remedy;
  return CheckMemory(now, total.bytes, recordings);
}

std::optional<Remedy> GuardrailPolicy::CheckMemory(Time now, uint64_t bytes,
                                                   const Recordings& recordings) {
  if (pending_ && now < pending_->last_chance) {
    const auto found = recordings.find(pending_->recording);
    if (found != recordings.end() && found->second.remedies_done == pending_->remedies_done)
      return std::nullopt;
  }
  pending_.reset();
  if (limits_.memory_bytes == 0 || bytes <= limits_.memory_bytes) {
    looks_over_memory_ = 0;
    return std::nullopt;
  }
  ++looks_over_memory_;
  Remedy remedy = ChooseForMemory(bytes, recordings);
  if (remedy.kind != Remedy::Kind::kForget) looks_over_memory_ = 0;
  remedy.why = fmt::format("{} used {} of memory, and its limit is {}", subject_,
                           FormatBytes(static_cast<double>(bytes)),
                           FormatBytes(static_cast<double>(limits_.memory_bytes)));
  pending_ = {remedy.recording, recordings.at(remedy.recording).remedies_done,
              now + kLongestRemedy};
  return remedy;
}

Remedy GuardrailPolicy::ChooseForMemory(uint64_t bytes, const Recordings& recordings) {
  const uint64_t limit = limits_.memory_bytes;
  const uint64_t excess = bytes - limit;
  // With less to spare, the next remedy would be due at once.
  const uint64_t wanted = excess + limit / 8;
  uint64_t all_forgettable = 0;
  for (const auto& [id, usage] : recordings) all_forgettable += usage.forgettable_bytes;
  const auto& [forgetter, of_forgetter] = WithMost(recordings, &Usage::forgettable_bytes);
  const auto& [sampler, of_sampler] = WithMost(recordings, &Usage::sample_bytes);

  // Thinning cannot be undone, so a small share of the memory is not thinned for a brief excess.
  const uint64_t samples = of_sampler.sample_bytes;
  const bool is_weighty =
      samples >= limit / 4 || (looks_over_memory_ > kPatienceWithoutHope && samples >= limit / 64);
  // A few samples take no less room than none.
  constexpr uint64_t kFewSampleBytes = 256 << 10;
  if (is_weighty && samples > std::max(of_forgetter.forgettable_bytes, kFewSampleBytes) &&
      (all_forgettable < wanted || looks_over_memory_ > kPatienceWithoutHope))
    return {Remedy::Kind::kThin, sampler, "", std::clamp(1 - Ratio(wanted, samples), 0.05, 0.4)};
  if (looks_over_memory_ > (all_forgettable < excess ? kPatienceWithoutHope : kPatienceWithHope))
    return {Remedy::Kind::kEnd, WithMost(recordings, &Usage::bytes).first};
  return {Remedy::Kind::kForget, forgetter};
}

GuardrailPolicy::Recordings GuardrailPolicy::Period::UseSince(const Recordings& now) const {
  Recordings used = now;
  for (auto& [id, usage] : used) {
    const auto before = recordings.find(id);
    if (before == recordings.end()) continue;
    usage.cpu_ns -= std::min(usage.cpu_ns, before->second.cpu_ns);
    usage.heap_samples -= before->second.heap_samples;
    usage.allocated_bytes -= before->second.allocated_bytes;
  }
  return used;
}

std::optional<Remedy> GuardrailPolicy::CheckCpuTotal(Time now, uint64_t cpu_ns,
                                                     const Recordings& recordings) {
  if (limits_.cpu_ns == 0 || cpu_ns <= since_total_.cpu_ns + limits_.cpu_ns) return std::nullopt;
  const Period spent = std::exchange(since_total_, {now, cpu_ns, recordings});
  return Remedy{Remedy::Kind::kEnd, WithMost(spent.UseSince(recordings), &Usage::cpu_ns).first,
                fmt::format("{} used {} of CPU time, and its limit is {}", subject_,
                            FormatDuration(cpu_ns - spent.cpu_ns), FormatDuration(limits_.cpu_ns))};
}

std::optional<Remedy> GuardrailPolicy::CheckCpuShare(Time now, uint64_t cpu_ns,
                                                     const Recordings& recordings) {
  if (limits_.cpu_share == 0 || now < window_.start + kShareWindow) return std::nullopt;
  const Period window = std::exchange(window_, {now, cpu_ns, recordings});
  const auto window_ns =
      static_cast<uint64_t>(std::chrono::nanoseconds(now - window.start).count());
  const uint64_t used_ns = cpu_ns - std::min(cpu_ns, window.cpu_ns);
  const auto allowed_ns = static_cast<uint64_t>(limits_.cpu_share * static_cast<double>(window_ns));
  if (used_ns <= allowed_ns) {
    windows_over_share_ = 0;
    return std::nullopt;
  }
  const uint64_t excess_ns = used_ns - allowed_ns;
  const Recordings used = window.UseSince(recordings);
  const auto& [busiest, usage] = WithMost(used, &Usage::cpu_ns);
  // The rest of the work may be the daemon's own, such as serving scrapes.
  if (usage.cpu_ns <= excess_ns / (2 * used.size())) return std::nullopt;
  const std::string why =
      fmt::format("{} used {:.3g}% of a core, and its limit is {:.3g}%", subject_,
                  100 * Ratio(used_ns, window_ns), 100 * limits_.cpu_share);
  if (usage.heap_samples * kMostNanosecondsPerSample > std::min(excess_ns, usage.cpu_ns)) {
    const double share = std::clamp(0.7 * (1 - Ratio(excess_ns, usage.cpu_ns)), 1.0 / 64, 0.5);
    const double interval = usage.allocated_bytes / static_cast<double>(usage.heap_samples) / share;
    if (interval < static_cast<double>(wire::kMaxIntervalBytes)) {
      windows_over_share_ = 0;
      return Remedy{Remedy::Kind::kSampleLess, busiest, why, 1,
                    std::bit_ceil(static_cast<uint64_t>(std::max(interval, 1.0)))};
    }
  }
  if (++windows_over_share_ < kPatienceWithoutHope) return std::nullopt;
  windows_over_share_ = 0;
  return Remedy{Remedy::Kind::kEnd, busiest, why};
}

}  // namespace dowse::collector
