#include "collector/common/option_encoding.h"

#include <unistd.h>

#include <chrono>
#include <cstdlib>

namespace dowse::collector {
namespace {

wire::Interval IntervalOrLeftOut(const std::optional<uint64_t>& bytes) {
  return bytes ? wire::IntervalOf(*bytes) : wire::kHeapLeftOut;
}

}  // namespace

uint64_t RandomWord() {
  uint64_t word = 0;
  arc4random_buf(&word, sizeof word);
  return word;
}

wire::Config ConfigFor(const Options& options, const Clock& clock) {
  wire::Config config{.ring_bytes = options.ring_bytes,
                      .socket_id = RandomWord(),
                      .secret = RandomWord(),
                      .seed = options.seed,
                      .ticks_per_microsecond = clock.ticks_per_microsecond(),
                      .collector_uid = geteuid(),
                      .only_pid = options.follows_children ? 0 : wire::kOwnPid,
                      .interval = wire::IntervalOf(options.interval.value_or(0)),
                      .auto_interval = static_cast<uint8_t>(!options.interval),
                      .when_full = options.when_full,
                      .clock = clock.kind(),
                      .ignores_heap = options.ignores_heap,
                      .leaf_only = options.leaf_only,
                      .chooses_threads = !options.threads.empty(),
                      .cpu_period_ns = options.cpu_period_ns,
                      .longest_wait_us = options.longest_wait_us,
                      .widens_below_bytes = options.widens_below_bytes,
                      .widest_interval = wire::IntervalOf(options.widest_interval),
                      .is_always_exact = options.interval == uint64_t{0} && !options.ignores_heap &&
                                         options.widens_below_bytes == 0,
                      .finds_leaks = options.finds_leaks,
                      .has_pools = !options.pools.empty(),
                      .watches_locks = options.watches_locks};
  if (!options.heaps) return config;
  config.chooses_heaps = 1;
  config.other_heaps = IntervalOrLeftOut(options.heaps->others);
  for (const auto& [name, interval] : options.heaps->named)
    config.heaps.at(config.heap_count++) = {wire::HeapHashOf(name.c_str()),
                                            IntervalOrLeftOut(interval)};
  return config;
}

capture::proto::Start StartFor(const Options& options, const Clock& clock) {
  capture::proto::Start start;
  start.set_dowse_version(DOWSE_VERSION);
  start.set_unix_time_ns(
      std::chrono::nanoseconds(std::chrono::system_clock::now().time_since_epoch()).count());
  start.set_auto_interval(!options.interval);
  start.set_interval(wire::IntervalBytes(wire::IntervalOf(options.interval.value_or(0))));
  start.set_ring_bytes(options.ring_bytes);
  start.set_ignores_heap(options.ignores_heap && !options.heaps);
  start.set_ignores_malloc(options.ignores_heap && options.heaps);
  start.set_cpu_period_ns(options.cpu_period_ns);
  start.set_wall_period_ns(options.wall_period_ns);
  start.mutable_chosen_threads()->Assign(options.threads.begin(), options.threads.end());
  start.set_monotonic_ns(clock.monotonic_start());
  start.set_waits_when_full(options.when_full == wire::WhenFull::kWait);
  start.set_finds_leaks(options.finds_leaks);
  start.set_watches_locks(options.watches_locks);
  for (const patching::Pool& pool : options.pools) {
    capture::proto::Pool& row = *start.add_pools();
    row.set_name(pool.name);
    row.set_has_free(pool.has_free());
    row.set_first_function(pool.functions[0].name);
  }
  return start;
}

}  // namespace dowse::collector
