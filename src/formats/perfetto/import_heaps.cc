#include "formats/perfetto/import_heaps.h"

#include <algorithm>

#include "base/units.h"
#include "formats/extras.h"
#include "formats/perfetto/packets.h"

namespace dowse::formats::perfetto {

namespace proto = capture::proto;

void HeapImport::Read(Packet& packet) {
  for (const ProcessTree::Process& process : packet.process_tree().processes()) {
    if (!process.command().empty()) names_[process.pid()] = process;
  }
  if (!packet.has_profile()) return;
  Profile& profile = *packet.mutable_profile();
  Sequence& sequence = sequences_[packet.sequence()];
  if (std::exchange(sequence.next_index, profile.index() + 1) != profile.index())
    builder_.Warn(
        "Parts of the heap profile were lost while tracing. Use a larger trace buffer, or "
        "write_into_file.");
  for (ProcessDump& dump : *profile.mutable_dumps()) sequence.held.push_back(std::move(dump));
  if (profile.continued()) return;
  for (const ProcessDump& dump : std::exchange(sequence.held, {})) Add(packet.sequence(), dump);
}

bool HeapImport::has_unfinished_dump() const {
  return std::ranges::any_of(sequences_,
                             [](const auto& entry) { return !entry.second.held.empty(); });
}

capture::ProcessId HeapImport::ProcessOf(const ProcessDump& dump) {
  if (is_export_ && dump.dowse_process() != 0 && builder_.processes().Has(dump.dowse_process()))
    return capture::ProcessId{dump.dowse_process()};
  if (proto::Start& start = builder_.start(); processes_.empty() && !is_export_) {
    const uint64_t first = dump.has_start_timestamp() ? dump.start_timestamp() : dump.timestamp();
    if (start.monotonic_ns() == 0 || first < start.monotonic_ns()) start.set_monotonic_ns(first);
  }
  capture::ProcessId& process = processes_[{dump.pid(), dump.dowse_process()}];
  if (process == capture::ProcessId{})
    process = builder_.AddProcess(static_cast<int32_t>(dump.pid()));
  TakeFlags(dump, process);
  return process;
}

void HeapImport::TakeFlags(const ProcessDump& dump, capture::ProcessId process) {
  proto::Process& facts = builder_.processes()[process];
  const uint64_t time_ns = builder_.MomentOf(dump.timestamp());
  if (dump.hit_guardrail())
    builder_.end().set_guardrail("the profiler passed its limit on memory or CPU time");
  // Another data source of the same trace may have had it.
  if (dump.rejected_concurrent()) return;
  profiled_.insert(process);
  if (dump.has_dowse_facts()) {
    facts = dump.dowse_facts();
    facts.clear_parent();
    facts.clear_sampled_since_ns();
    facts.set_start_ns(builder_.MomentOf(dump.start_timestamp()));
    facts.set_end_ns(facts.end_ns() != 0 && facts.ending() != proto::ENDING_DETACHED ? time_ns : 0);
    return;
  }
  facts.set_was_running(!dump.from_startup());
  if (dump.interval() > 1)
    facts.set_mean_interval(std::max(facts.mean_interval(), dump.interval()));
  facts.set_heap_samples(std::max(facts.heap_samples(), dump.statistics().heap_samples()));
  if (dump.buffer_overran()) facts.set_interruption(proto::INTERRUPTION_RING_FULL);
  if (dump.buffer_corrupted()) facts.set_interruption(proto::INTERRUPTION_CORRUPT);
  if (dump.disconnected()) facts.set_end_ns(std::max<uint64_t>(time_ns, 1));
  facts.set_ending(facts.end_ns() != 0 ? proto::ENDING_UNKNOWN : proto::ENDING_DETACHED);
  if (dump.client_error() != 0)
    builder_.Warn(fmt::format(
        "The profile of pid {} ended early, on an error in heapprofd's client.", dump.pid()));
  if (dump.disconnected())
    builder_.Note(fmt::format(
        "Pid {} disconnected before the trace's end, as when a process exits.", dump.pid()));
  if (!dump.from_startup())
    builder_.Note(
        "The profile began while the program was running. What it held before that is not "
        "counted.");
  if (dump.interval() > 1)
    builder_.Note(
        "heapprofd counts samples, not calls, so the numbers of allocations are too low. Bytes are "
        "estimates of the whole.");
  // Old versions did not say.
  if (!dump.has_interval()) {
    constexpr uint64_t kUsualInterval = 4096;
    facts.set_mean_interval(kUsualInterval);
    builder_.Note("The trace does not give its sampling interval. Error bars assume 4 KiB.");
  }
}

void HeapImport::Add(uint32_t sequence, const ProcessDump& dump) {
  const capture::ProcessId process = ProcessOf(dump);
  const bool is_malloc =
      dump.heap().empty() || dump.heap() == kMallocHeap || dump.heap() == "malloc";
  const capture::HeapId heap =
      is_malloc ? capture::HeapId::kMalloc : builder_.event_log().HeapNamed(dump.heap());
  if (!is_malloc && heap == capture::HeapId::kMalloc) {
    builder_.Warn("Some heaps were left out, because there are too many.");
    return;
  }
  has_malloc_ |= is_malloc;
  builder_.LastUntil(builder_.MomentOf(dump.timestamp()));
  moments_.emplace(builder_.MomentOf(dump.timestamp()), process, heap);
  if (dump.samples().empty()) return;
  const capture::ThreadId thread = builder_.ThreadFor(process, 0);
  for (const HeapSample& sample : dump.samples()) AddSample(sequence, dump, sample, thread, heap);
}

void HeapImport::AddSample(uint32_t sequence, const ProcessDump& dump, const HeapSample& sample,
                           capture::ThreadId thread, capture::HeapId heap) {
  const auto stack = tables_.StackOf(sequence, sample.callstack());
  if (!stack) {
    ++samples_without_stack_;
    return;
  }
  const bool is_peak = sample.has_at_peak();
  (is_peak ? has_peaks_ : has_totals_) = true;
  const Flow now =
      is_peak ? Flow{sample.at_peak(), 0, sample.blocks_at_peak(), 0}
              : Flow{sample.allocated(), sample.freed(), sample.allocations(), sample.frees()};
  Flow& before = flows_[{sequence, dump.pid(), heap, sample.callstack(), *stack}];
  if (!is_peak &&
      (now.allocated < before.allocated || now.freed < before.freed || now.freed > now.allocated)) {
    ++samples_that_fell_;
    return;
  }
  if (now == before && !sample.has_dowse_totals()) return;
  const auto step = [&](uint64_t Flow::*field) {
    return static_cast<double>(now.*field) - static_cast<double>(before.*field);
  };
  const uint64_t mean_interval = builder_.processes()[builder_.ProcessOf(thread)].mean_interval();
  const double interval = std::min(static_cast<double>(mean_interval), 1e10);
  const double allocated = step(&Flow::allocated);
  const double live = allocated - step(&Flow::freed);
  const double blocks = step(&Flow::allocations);
  const double weight = dump.has_dowse_process() ? interval * blocks / std::max(allocated, 1.0)
                                                 : std::min(interval, 1.0);
  const capture::CellId cell = builder_.CellFor(thread, *stack, heap);
  builder_.heap().Add({builder_.MomentOf(dump.timestamp()),
                       cell,
                       {{allocated, allocated * interval},
                        {blocks, std::min(blocks * weight, 1e26)},
                        {live, live * interval},
                        {},
                        blocks - step(&Flow::frees)}});
  if (is_export_ && sample.has_dowse_totals())
    builder_.heap().AddTotals(cell, Load(sample.dowse_totals()));
  before = now;
}

// heapprofd dumps one heap after another, so a round lasts until some heap has its next turn.
void HeapImport::NameDumps() {
  constexpr size_t kMostNamedDumps = 100'000;
  std::vector<uint64_t> round_ends;
  std::set<std::pair<capture::ProcessId, capture::HeapId>> in_round;
  for (const auto& [time_ns, process, heap] : moments_) {
    if (round_ends.empty() || in_round.contains({process, heap})) {
      in_round.clear();
      round_ends.emplace_back();
    }
    in_round.emplace(process, heap);
    round_ends.back() = time_ns;
  }
  for (size_t i = 0; i < std::min(round_ends.size(), kMostNamedDumps); ++i)
    builder_.NameMoment(fmt::format("dump-{}", i + 1), round_ends[i]);
}

void HeapImport::DescribeForeignTrace() {
  NameDumps();
  proto::Import& about = builder_.about();
  about.set_lacks_temporary(true);
  about.set_lacks_live(has_peaks_);
  about.set_lacks_allocated(has_peaks_);
  about.set_lacks_allocations(has_peaks_);
  if (has_peaks_ && has_totals_)
    builder_.Warn(
        "The trace has dumps both with and without dump_at_max, so only peaks are shown.");
  if (!has_peaks_) {
    builder_.Note(
        "A trace has only its dumps, so the peak is the highest dump. The heap may have been "
        "higher in between.");
  } else if (processes_.size() > 1) {
    builder_.Note(
        "With dump_at_max each process has its own peak. Their sum was perhaps never reached.");
  }
  proto::Start& start = builder_.start();
  start.set_ignores_malloc(!has_malloc_);
  for (const auto& [key, process] : processes_) {
    proto::Process& facts = builder_.processes()[process];
    if (const auto name = names_.find(facts.pid()); name != names_.end())
      *facts.mutable_command() = name->second.command();
    start.set_interval(std::max(start.interval(), facts.mean_interval()));
    if (profiled_.contains(process)) continue;
    facts.set_obstacle(proto::OBSTACLE_ALREADY_RECORDED);
    facts.set_attach_error("it was already being profiled");
  }
}

void HeapImport::Finish() {
  if (!is_export_) DescribeForeignTrace();
  if (samples_without_stack_ != 0) {
    builder_.Warn(Counted(samples_without_stack_, "heap sample was", "heap samples were") +
                  " left out for lack of a stack, as when the trace's ring buffer wraps. Use a "
                  "larger one, or write_into_file.");
  }
  if (samples_that_fell_ != 0)
    builder_.Warn(Counted(samples_that_fell_, "heap sample was", "heap samples were") +
                  " left out for impossible totals.");
}

}  // namespace dowse::formats::perfetto
