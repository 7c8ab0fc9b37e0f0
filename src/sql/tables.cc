#include "sql/tables.h"

#include <absl/strings/str_join.h>

#include <array>
#include <bit>
#include <cmath>

#include "analysis/measurement/process_totals.h"
#include "analysis/summaries/event_summary.h"
#include "analysis/summaries/locks.h"

namespace dowse::sql {
namespace {

namespace proto = capture::proto;
using analysis::Metric;
using analysis::Profile;
using capture::Model;

template <typename T>
Value Number(T number) {
  return static_cast<int64_t>(number);
}
Value Number(double number) { return int64_t{std::llround(std::clamp(number, -9e18, 9e18))}; }

template <typename T>
Value OrNull(T number) {
  return number != T{} ? Number(number) : nullptr;
}
Value Text(std::string_view text) { return text.empty() ? Value() : text; }

// Estimates for single rows are fractions, and must not be rounded before they are summed.
Value Amount(double number) { return number == std::nearbyint(number) ? Number(number) : number; }

std::string_view HeapOf(const Model& model, const capture::Cell& cell) {
  return cell.heap == capture::HeapId::kMalloc ? "malloc"
                                               : std::string_view(model.heaps[cell.heap]);
}

std::string LabelsOf(const Model& model, const capture::Cell& cell) {
  return absl::StrJoin(model.LabelsOf(cell.labels), ",", absl::PairFormatter("="));
}

void FillProcesses(const Profile& profile, const AddRow& add) {
  const auto totals = analysis::TotalsByProcess(profile.scope);
  for (const capture::ProcessId id : totals.ids()) {
    const proto::Process& facts = profile.model().processes[id].facts;
    const auto figure = [&](const capture::Estimate& estimate, Metric metric) {
      return profile.scope.Knows(metric, id) ? Number(estimate.value) : nullptr;
    };
    const capture::Counters& counters = totals[id].counters;
    add({Number(id), OrNull(facts.parent()), Number(facts.pid()),
         Text(capture::CommandLineOf(facts.command())), Text(capture::EndingOf(facts)),
         Number(facts.start_ns()), OrNull(facts.end_ns()), figure(totals[id].peak(), Metric::kPeak),
         figure(counters.live, Metric::kLive), figure(counters.allocated, Metric::kAllocated),
         figure(counters.allocations, Metric::kAllocations),
         figure(totals[id].time.cpu, Metric::kCpu), Number(facts.mean_interval()),
         Number(facts.dropped_records())});
  }
}

void FillThreads(const Profile& profile, const AddRow& add) {
  for (const capture::ThreadId id : profile.model().threads.ids()) {
    const proto::Thread& thread = profile.model().threads[id];
    add({Number(id), Number(thread.process()), OrNull(thread.tid()), Text(thread.name())});
  }
}

void FillFrames(const Profile& profile, const AddRow& add) {
  const Model& model = profile.model();
  for (const capture::FrameId id : model.frames.ids()) {
    const capture::Frame& frame = model.frames[id];
    const auto locations = model.LocationsOf(frame);
    for (size_t depth = 0; depth < std::max<size_t>(locations.size(), 1); ++depth) {
      const capture::Location at = locations.empty() ? capture::Location{} : locations[depth];
      add({Number(id), Number(depth), Text(model.NameOf(frame, &at)), Text(model.strings[at.file]),
           OrNull(at.line), Text(model.modules[frame.module].path()),
           frame.is_cut() ? nullptr : Number(frame.address)});
    }
  }
}

void FillStacks(const Profile& profile, const AddRow& add) {
  const Model& model = profile.model();
  for (const capture::StackId id : model.stacks.ids()) {
    const analysis::Place site = analysis::PlaceOf(model, profile.sites.SiteOf(id));
    add({Number(id), OrNull(model.stacks[id].caller), Number(model.stacks[id].frame),
         Text(analysis::PlaceOf(model, {id}).function), Text(site.function), Text(site.file),
         OrNull(site.line)});
  }
}

// Heap zero stands for all that hold blocks.
template <capture::HeapId kHeap>
void FillChanges(const Profile& profile, const AddRow& add) {
  const Model& model = profile.model();
  model.ForEachTick([&](const capture::Tick& tick, auto changes) {
    for (const capture::Change& change : changes) {
      const capture::Cell& cell = model.cells[change.cell];
      const capture::Counters& counters = change.counters;
      if (HoldsBlocks(kHeap) ? !HoldsBlocks(cell.heap) : cell.heap != kHeap) continue;
      if (!HoldsBlocks(kHeap)) {
        add({Number(tick.time_ns), Number(cell.process), Number(cell.thread), OrNull(cell.stack),
             Amount(counters.live.value)});
      } else {
        add({Number(tick.time_ns), Number(cell.process), Number(cell.thread), OrNull(cell.stack),
             HeapOf(model, cell), Text(LabelsOf(model, cell)), Amount(counters.live.value),
             Amount(counters.live_blocks), Amount(counters.allocated.value),
             Amount(counters.allocations.value), Amount(counters.temporary.value)});
      }
    }
  });
}

void FillHeap(const Profile& profile, const AddRow& add) {
  for (const capture::Tick& tick : profile.model().ticks)
    add({Number(tick.time_ns), Number(tick.live_bytes), Number(tick.most_live_bytes)});
}

void FillResidents(const Profile& profile, const AddRow& add) {
  for (const proto::Resident& row : profile.model().residents)
    add({Number(row.time_ns()), Number(row.process()), Number(row.bytes())});
}

void FillLost(const Profile& profile, const AddRow& add) {
  for (const proto::Scan& scan : profile.model().scans) {
    for (int row = 0; row < scan.cells_size(); ++row) {
      const capture::Cell& cell = profile.model().cells[capture::CellId{scan.cells(row)}];
      add({Number(scan.process()), Number(cell.thread), OrNull(cell.stack), Amount(scan.bytes(row)),
           Amount(scan.blocks(row)), Number(scan.leaders(row) == 0)});
    }
  }
}

void FillHeld(const Profile& profile, const AddRow& add) {
  const Model& model = profile.model();
  if (!model.start.has_snapshot()) return;
  for (const capture::CellId id : model.cells.ids()) {
    const capture::Cell& cell = model.cells[id];
    const std::string holder = analysis::PlaceOf(model, profile.sites.SiteOf(cell.stack)).function;
    add({Number(cell.thread), OrNull(cell.stack), Text(holder),
         Text(analysis::PlaceOf(model, {cell.stack}).function), Amount(cell.total.live.value),
         Amount(cell.total.live_blocks)});
  }
}

void FillSamples(const Profile& profile, const AddRow& add) {
  const Model& model = profile.model();
  model.ForEachSample([&](const capture::TimeSample& sample) {
    if (sample.is_of_lock()) return;
    const capture::Cell& cell = model.cells[sample.cell];
    const capture::Times times = model.TimesOf(sample);
    add({Number(sample.end_ns), Number(cell.process), Number(cell.thread), OrNull(cell.stack),
         Text(LabelsOf(model, cell)), Number(times.cpu.value),
         model.has_wall_time() ? Number(times.wall.value) : nullptr});
  });
}

void FillLocks(const Profile& profile, const AddRow& add) {
  const Model& model = profile.model();
  if (!model.start.watches_locks()) return;
  const analysis::LockNames names(profile);
  Table<capture::LockId, capture::StackId> users(model.locks.size());
  model.ForEachSample([&](const capture::TimeSample& sample) {
    if (sample.kind == proto::Samples::LOCK_WAIT)
      users[sample.lock] = model.cells[sample.cell].stack;
  });
  for (const capture::LockId id : model.locks.ids()) {
    const proto::Lock& lock = model.locks[id];
    add({Number(id), Number(lock.process()), Text(names.Of(id, users[id]).text),
         analysis::NameOf(lock.kind()), OrNull(lock.address()),
         OrNull(model.cells[capture::CellId{lock.block_cell()}].stack)});
  }
}

template <proto::Samples::Kind kKind>
void FillLockSamples(const Profile& profile, const AddRow& add) {
  const Model& model = profile.model();
  model.ForEachSample([&](const capture::TimeSample& sample) {
    if (sample.kind != kKind) return;
    const capture::Cell& cell = model.cells[sample.cell];
    add({Number(sample.end_ns), Number(cell.process), Number(cell.thread), OrNull(cell.stack),
         Text(LabelsOf(model, cell)), Number(sample.lock), Number(sample.nanoseconds),
         Amount(capture::LockTime::Of(sample).waits), Number(sample.wait_length)});
  });
}

void FillHangs(const Profile& profile, const AddRow& add) {
  const Model& model = profile.model();
  for (const proto::Hang& hang : model.hangs) {
    const capture::Cell& cell = model.cells[capture::CellId{hang.cell()}];
    const capture::Cell& owner = model.cells[capture::CellId{hang.owner_cell()}];
    add({Number(hang.since_ns()), Number(cell.process), Number(cell.thread), OrNull(cell.stack),
         Number(hang.lock()), OrNull(owner.thread), OrNull(owner.stack)});
  }
}

template <proto::Topic::Kind kKind>
void FillEvents(const Profile& profile, const AddRow& add) {
  const Model& model = profile.model();
  for (const capture::Event& event : model.events) {
    const proto::Topic& topic = model.topics[event.topic];
    const bool is_double = topic.kind() == proto::Topic::DOUBLE_COUNTER;
    if ((is_double ? proto::Topic::INTEGER_COUNTER : topic.kind()) != kKind) continue;
    const Value time = Number(event.time_ns);
    const Value process = Number(model.threads[event.thread].process());
    const Value thread = Number(event.thread);
    const Value message = Text(model.TextOf(event));
    if (kKind == proto::Topic::MARK) {
      add({time, process, thread, Text(topic.group()), Text(topic.name()), Number(event.value),
           message});
    } else if (kKind == proto::Topic::LOG) {
      add({time, process, thread, Text(topic.group()),
           analysis::kSeverityNames.at(analysis::SeverityOf(event)), message});
    } else {
      add({time, process, thread, Text(topic.group()), Text(topic.name()),
           is_double ? std::bit_cast<double>(event.value) : Number(event.value)});
    }
  }
}

constexpr auto kTables = std::to_array<TableKind>({
    {"processes",
     "id INTEGER PRIMARY KEY, parent, pid, command, ending, start_ns, end_ns, peak_bytes, "
     "live_bytes, allocated_bytes, allocations, cpu_ns, mean_interval, dropped_records",
     FillProcesses},
    {"threads", "id INTEGER PRIMARY KEY, process, tid, name", FillThreads},
    {"frames", "id, inline_depth, function, file, line, library, address", FillFrames},
    {"stacks", "id INTEGER PRIMARY KEY, caller, frame, function, site, site_file, site_line",
     FillStacks},
    {"heap", "time_ns, live_bytes, most_live_bytes", FillHeap},
    {"heap_changes",
     "time_ns, process, thread, stack, heap, labels, live_bytes, live_blocks, allocated_bytes, "
     "allocations, temporary",
     FillChanges<capture::HeapId::kMalloc>},
    {"mapping_changes", "time_ns, process, thread, stack, bytes",
     FillChanges<capture::HeapId::kMappings>},
    {"replacements", "time_ns, process, thread, stack, bytes",
     FillChanges<capture::HeapId::kReplaced>},
    {"rss", "time_ns, process, bytes", FillResidents},
    {"lost", "process, thread, stack, bytes, blocks, is_direct", FillLost},
    {"held", "thread, stack, holder, type, bytes, blocks", FillHeld},
    {"samples", "time_ns, process, thread, stack, labels, cpu_ns, wall_ns", FillSamples},
    {"locks", "id INTEGER PRIMARY KEY, process, name, kind, address, allocation_stack", FillLocks},
    {"lock_waits", "time_ns, process, thread, stack, labels, lock, wait_ns, waits, length_ns",
     FillLockSamples<proto::Samples::LOCK_WAIT>},
    {"lock_blames", "time_ns, process, thread, stack, labels, lock, blame_ns, waits, length_ns",
     FillLockSamples<proto::Samples::LOCK_BLAME>},
    {"hangs", "since_ns, process, thread, stack, lock, owner, owner_stack", FillHangs},
    {"marks", "time_ns, process, thread, category, name, duration_ns, message",
     FillEvents<proto::Topic::MARK>},
    {"counters", "time_ns, process, thread, category, name, value",
     FillEvents<proto::Topic::INTEGER_COUNTER>},
    {"logs", "time_ns, process, thread, domain, severity, message", FillEvents<proto::Topic::LOG>},
});

}  // namespace

std::span<const TableKind> Tables() { return kTables; }

}  // namespace dowse::sql
