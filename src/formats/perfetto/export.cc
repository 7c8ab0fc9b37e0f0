#include <google/protobuf/io/coded_stream.h>

#include <array>
#include <map>

#include "base/text.h"
#include "formats/even_samples.h"
#include "formats/extras.h"
#include "formats/output.h"
#include "formats/perfetto/event_writer.h"
#include "formats/perfetto/perfetto.h"
#include "formats/perfetto/profile_writer.h"

namespace dowse::formats::perfetto {
namespace {

using analysis::Metric;

void AppendPacket(const Packet& packet, std::string& bytes) {
  std::array<uint8_t, 16> head{0x0a};
  const size_t size = packet.ByteSizeLong();
  bytes.append(head.data(),
               google::protobuf::io::CodedOutputStream::WriteVarint64ToArray(size, &head[1]));
  bytes.resize(bytes.size() + size);
  packet.SerializeWithCachedSizesToArray(
      reinterpret_cast<uint8_t*>(bytes.data() + bytes.size() - size));
}

// We have one clock, so Perfetto's are all set to it.
void WriteClocks(const capture::Model& model, const PacketSink& sink) {
  Packet packet;
  const auto add = [&](ClockSnapshot::Id id, uint64_t time) {
    ClockSnapshot::Clock& clock = *packet.mutable_clock_snapshot()->add_clocks();
    clock.set_id(id);
    clock.set_timestamp(time);
  };
  for (const auto id :
       {ClockSnapshot::BOOTTIME, ClockSnapshot::MONOTONIC, ClockSnapshot::MONOTONIC_COARSE})
    add(id, StampOf(model, 0));
  if (model.start.unix_time_ns() != 0) add(ClockSnapshot::REALTIME, model.start.unix_time_ns());
  sink(kMainSequence, packet);
}

// A pid or tid is named after the last that had it.
void WriteNames(const analysis::Scope& scope, const PacketSink& sink) {
  const capture::Model& model = scope.model();
  std::map<int32_t, capture::ProcessId> processes;
  std::map<int32_t, capture::ThreadId> threads;
  for (const capture::ProcessId id : model.processes.ids()) {
    if (scope.Has(id)) processes[PidOf(model, id)] = id;
  }
  for (const capture::ThreadId id : model.threads.ids()) {
    if (scope.Has(id) && model.threads[id].tid() > 0) threads[TidOf(model, id)] = id;
  }
  Packet packet;
  packet.set_timestamp(StampOf(model, 0));
  ProcessTree& tree = *packet.mutable_process_tree();
  for (const auto& [pid, id] : processes) DescribeProcess(model, id, tree);
  for (const auto& [tid, id] : threads) {
    ProcessTree::Thread& row = *tree.add_threads();
    row.set_tid(tid);
    row.set_pid(PidOf(model, capture::ProcessId{model.threads[id].process()}));
    row.set_name(Printable(model.threads[id].name()));
  }
  sink(kMainSequence, packet);
}

void WriteHeaps(const analysis::Scope& scope, bool every_heap, StackCatalog& catalog,
                const PacketSink& sink) {
  const capture::Model& model = scope.model();
  std::vector<uint64_t> moments;
  moments.reserve(model.dumps.size());
  for (const capture::proto::Dump& dump : model.dumps) moments.push_back(dump.time_ns());
  std::ranges::sort(moments);
  const HeapHistory history = HistoryOf(scope, every_heap, moments);
  const auto numbers = ProcessNumbers(scope);
  ProfileWriter writer(model, catalog, sink, {.numbers = &numbers, .totals = &history.totals});
  for (const HeapDump& dump : history.dumps) writer.Write(dump);
  for (const capture::ProcessId id : model.processes.ids()) {
    if (scope.Has(id) &&
        model.processes[id].facts.obstacle() == capture::proto::OBSTACLE_ALREADY_RECORDED)
      writer.Write({id, scope.heap(), model.duration_ns, /*is_last=*/true});
  }
}

void SetTimebase(const capture::Model& model, const analysis::Measurement& time, Packet& packet) {
  constexpr uint32_t kCpuClock = 1;
  Defaults::Timebase& timebase = *packet.mutable_defaults()->mutable_sampling()->mutable_timebase();
  timebase.set_period(Rounded(EvenPeriodOf(model, time)));
  timebase.set_counter(kCpuClock);
  timebase.set_name(time.metric == Metric::kWall ? "wall-clock" : "cpu-clock");
}

void WriteSamples(const analysis::Scope& scope, const analysis::Measurement& time,
                  StackCatalog& catalog, const PacketSink& sink) {
  constexpr uint32_t kUserMode = 2;
  const capture::Model& model = scope.model();
  const auto threads = ThreadNumbers(scope);
  Packet packet;
  uint64_t total_ns = 0;
  for (const EvenSample& even : EvenSamplesOf(scope, time)) {
    const capture::Cell& cell = model.cells[even.cell];
    packet.Clear();
    packet.set_timestamp(StampOf(model, even.time_ns));
    packet.set_flags(Packet::NEEDS_STATE);
    PerfSample& sample = *packet.mutable_perf_sample();
    sample.set_cpu(0);
    sample.set_pid(PidOf(model, cell.process));
    sample.set_tid(TidOf(model, cell.thread));
    sample.set_callstack(catalog.Intern(kMainSequence, cell.stack, packet));
    sample.set_cpu_mode(kUserMode);
    sample.set_timebase_total(total_ns += even.nanoseconds);
    packet.mutable_dowse_row()->set_thread(threads[cell.thread]);
    packet.mutable_dowse_row()->set_value(static_cast<int64_t>(even.nanoseconds));
    sink(kMainSequence, packet);
  }
}

}  // namespace

bool Export(const analysis::Profile& profile, bool every_heap, int fd) {
  const analysis::Scope& scope = profile.scope;
  Output output(fd);
  const PacketSink sink = [&](uint32_t sequence, Packet& packet) {
    packet.set_sequence(sequence);
    AppendPacket(packet, output.bytes());
  };
  const std::optional<Metric> metric = TimeMetricOf(scope);
  const auto time = metric ? analysis::Measure(scope, *metric) : analysis::Measurement();

  // Tools recognise a trace by its first bytes, which are best a packet that they know.
  WriteClocks(profile.model(), sink);
  Packet packet;
  packet.set_flags(Packet::STATE_CLEARED);
  if (metric) SetTimebase(profile.model(), time, packet);
  *packet.mutable_dowse_recording() = DescribeRecording(profile, metric);
  sink(kMainSequence, packet);
  WriteNames(scope, sink);

  StackCatalog catalog(profile.model());
  WriteHeaps(scope, every_heap, catalog, sink);
  if (metric) WriteSamples(scope, time, catalog, sink);
  WriteWarnings(profile.warnings, StampOf(profile.model(), 0), sink);
  WriteEvents(scope, sink);
  catalog.WriteSymbols(sink);

  packet.Clear();
  packet.set_dowse_end(true);
  sink(kMainSequence, packet);
  return output.Flush();
}

}  // namespace dowse::formats::perfetto
