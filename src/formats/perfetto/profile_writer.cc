#include "formats/perfetto/profile_writer.h"

#include "base/text.h"
#include "formats/extras.h"

namespace dowse::formats::perfetto {
namespace {

namespace proto = capture::proto;

constexpr size_t kSamplesInPacket = 512;

bool HasNoRoot(const capture::Model& model, capture::StackId stack) {
  while (model.stacks[stack].caller != capture::StackId{}) stack = model.stacks[stack].caller;
  return stack != capture::StackId{} && model.frames[model.stacks[stack].frame].is_cut();
}

}  // namespace

void DescribeProcess(const capture::Model& model, capture::ProcessId process, ProcessTree& tree) {
  const proto::Process* facts = &model.processes[process].facts;
  ProcessTree::Process& row = *tree.add_processes();
  row.set_pid(PidOf(model, process));
  for (const std::string& word : facts->command()) row.add_command(Printable(word));
  while (facts->parent() != 0 && facts->pid() == row.pid())
    facts = &model.processes[capture::ProcessId{facts->parent()}].facts;
  if (facts->pid() != row.pid() && facts->pid() > 0) row.set_parent_pid(facts->pid());
}

void ProfileWriter::Write(const HeapDump& dump) {
  const uint32_t sequence = kMainSequence + 1 + IndexOf(dump.heap);
  const std::vector<Row> rows = RowsOf(dump);
  Packet packet;
  size_t done = 0;
  do {
    packet.Clear();
    Profile& profile = *packet.mutable_profile();
    ProcessDump& header = *profile.add_dumps();
    Describe(dump, header);
    for (const size_t end = std::min(done + kSamplesInPacket, rows.size()); done < end; ++done) {
      HeapSample& sample = *header.add_samples();
      sample.set_callstack(catalog_.Intern(sequence, rows[done].stack, packet));
      Fill(rows[done], dump, sample);
    }
    if (done < rows.size()) {
      profile.set_continued(true);
    } else if (dump.is_last && flagged_.insert(dump.process).second) {
      // Readers add them up over all headers.
      AddFlags(dump, header);
    }
    profile.set_index(packet_counts_[dump.heap]++);
    packet.set_flags(Packet::NEEDS_STATE | (profile.index() == 0 ? Packet::STATE_CLEARED : 0));
    packet.set_timestamp(header.timestamp());
    sink_(sequence, packet);
  } while (done < rows.size());
}

// Perfetto has no place for a cell's thread and labels.
std::vector<ProfileWriter::Row> ProfileWriter::RowsOf(const HeapDump& dump) const {
  std::vector<Row> rows;
  absl::flat_hash_map<capture::StackId, size_t> indices;
  for (const auto& [cell, step] : dump.steps) {
    const auto [entry, is_new] = indices.try_emplace(model_.cells[cell].stack, rows.size());
    Row& row = is_new ? rows.emplace_back(Row{entry->first}) : rows[entry->second];
    row.step += step;
    if (dump.is_last && options_.totals != nullptr) row.totals += (*options_.totals)[cell];
  }
  return rows;
}

void ProfileWriter::Fill(const Row& row, const HeapDump& dump, HeapSample& sample) {
  const Flow& flow = flows_[{PidOf(model_, dump.process), dump.heap, row.stack}] += row.step;
  if (options_.tells_peaks) {
    sample.set_at_peak(flow.allocated);
    return;
  }
  sample.set_allocated(flow.allocated);
  sample.set_freed(flow.freed);
  sample.set_allocations(flow.allocations);
  sample.set_frees(flow.frees);
  if (dump.is_last && options_.totals != nullptr) Store(row.totals, *sample.mutable_dowse_totals());
}

void ProfileWriter::Describe(const HeapDump& dump, ProcessDump& header) const {
  const proto::Process& facts = model_.processes[dump.process].facts;
  header.set_pid(PidOf(model_, dump.process));
  header.set_from_startup(!facts.was_running());
  header.set_timestamp(StampOf(model_, dump.time_ns));
  header.set_start_timestamp(StampOf(model_, facts.start_ns()));
  header.set_heap(dump.heap == capture::HeapId::kMalloc ? std::string(kMallocHeap)
                                                        : Printable(model_.heaps[dump.heap]));
  header.set_interval(std::max<uint64_t>(facts.mean_interval(), 1));
  header.set_first_interval(std::max<uint64_t>(model_.start.interval(), 1));
  if (options_.numbers != nullptr) {
    header.set_dowse_process((*options_.numbers)[dump.process]);
  } else {
    header.set_dowse_process(IndexOf(dump.process));
    *header.mutable_dowse_facts() = facts;
    header.mutable_dowse_facts()->clear_command();
  }
}

void ProfileWriter::AddFlags(const HeapDump& dump, ProcessDump& header) const {
  const proto::Process& facts = model_.processes[dump.process].facts;
  header.set_rejected_concurrent(facts.obstacle() == proto::OBSTACLE_ALREADY_RECORDED);
  header.set_disconnected(facts.ending() == proto::ENDING_SIGNAL ||
                          facts.interruption() != proto::INTERRUPTION_NONE);
  header.set_buffer_overran(facts.dropped_records() != 0 ||
                            facts.interruption() == proto::INTERRUPTION_RING_FULL);
  header.set_buffer_corrupted(facts.interruption() == proto::INTERRUPTION_CORRUPT);
  header.set_hit_guardrail(!model_.end.guardrail().empty());

  // A cell does not keep how many samples it had, so the share of cut stacks is by estimate.
  double all = 0;
  double cut = 0;
  for (const auto& [id, step] : dump.steps) {
    const capture::Counters& total = model_.cells[id].total;
    const double weight =
        facts.mean_interval() == 0 ? total.allocations.value : total.allocated.value;
    all += weight;
    if (HasNoRoot(model_, model_.cells[id].stack)) cut += weight;
  }
  header.mutable_statistics()->set_heap_samples(facts.heap_samples());
  header.mutable_statistics()->set_unwinding_errors(
      Rounded(static_cast<double>(facts.heap_samples()) * cut / std::max(all, 1.0)));
}

}  // namespace dowse::formats::perfetto
