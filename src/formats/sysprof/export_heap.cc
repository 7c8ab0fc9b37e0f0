// A cell's allocated bytes are laid along a line, and freed from its start. The line is cut
// wherever a dump's total of either ends, and again so that blocks have the cell's mean size. A
// large heap gets fewer and larger ones.
#include "formats/sysprof/export_heap.h"

#include <algorithm>
#include <span>

#include "formats/extras.h"

namespace dowse::formats::sysprof {
namespace {

using capture::CellId;

constexpr double kBlockBudget = 200'000;

class BlockWriter {
 public:
  BlockWriter(const analysis::Scope& scope, const HeapHistory& history, ExportNames& names,
              FrameWriter& writer, extras::Sysprof& extras)
      : scope_(scope),
        model_(scope.model()),
        history_(history),
        names_(names),
        writer_(writer),
        extras_(extras) {}

  void Write() {
    CutLines();
    for (const HeapDump& dump : history_.dumps) {
      origin_ = {model_.processes[dump.process].facts.pid(), StampOf(model_, dump.time_ns)};
      // In this order, the heap is on its way no higher than it must be.
      for (const auto& [id, step] : dump.steps) {
        lines_[id].flow += step;
        FreeWhatIsDue(id);
      }
      for (const auto& [id, step] : dump.steps) AllocateUpTo(id, lines_[id].flow.freed);
      for (const auto& [id, step] : dump.steps) AllocateUpTo(id, lines_[id].flow.allocated);
      if (dump.is_last) {
        for (const auto& [id, step] : dump.steps) Describe(id);
      }
    }
  }

 private:
  struct Line {
    uint32_t number = 0;
    Flow flow;
    std::vector<uint64_t> ends;  // Of its blocks.
    uint32_t allocated = 0;      // Both count blocks.
    uint32_t freed = 0;
  };

  void CutLines() {
    double allocations = 0;
    for (const HeapDump& dump : history_.dumps) {
      for (const auto& [id, step] : dump.steps) {
        Line& line = lines_[id];
        line.flow += step;
        if (step.allocated != 0) line.ends.push_back(line.flow.allocated);
        if (step.freed != 0) line.ends.push_back(line.flow.freed);
        allocations += static_cast<double>(step.allocations);
        if (!dump.is_last) continue;
        extras_.add_cells();
        line.number = extras_.cells_size();
      }
    }
    const double scale = std::min(1.0, kBlockBudget / std::max(allocations, 1.0));
    for (const CellId id : lines_.ids()) {
      Line& line = lines_[id];
      const Flow total = std::exchange(line.flow, {});
      if (total.allocated == 0) continue;
      const double blocks_per_byte = std::min(
          scale * static_cast<double>(total.allocations) / static_cast<double>(total.allocated),
          1.0);
      std::ranges::sort(line.ends);
      uint64_t start = 0;
      for (const uint64_t end : std::exchange(line.ends, {})) {
        if (end == start) continue;
        for (uint64_t left = Rounded(static_cast<double>(end - start) * blocks_per_byte); left > 1;
             --left)
          line.ends.push_back(start += (end - start) / left);
        if (end != start) line.ends.push_back(start = end);
      }
    }
  }

  void WriteBlock(CellId id, uint32_t block, uint64_t bytes) {
    const capture::Cell& cell = model_.cells[id];
    std::span<const uint64_t> stack;
    if (bytes != 0) stack = names_.AddressesOf(cell.stack);
    const uint64_t address = (uint64_t{lines_[id].number} << kCellShift) + uint64_t{block} * 16;
    writer_.Write(
        origin_,
        layout::Allocation{address, static_cast<int64_t>(bytes), model_.threads[cell.thread].tid(),
                           static_cast<uint16_t>(stack.size())},
        {reinterpret_cast<const char*>(stack.data()), stack.size_bytes()});
    extras_.set_allocation_frames(extras_.allocation_frames() + 1);
  }

  void FreeWhatIsDue(CellId id) {
    Line& line = lines_[id];
    while (line.freed < line.allocated && line.ends[line.freed] <= line.flow.freed)
      WriteBlock(id, line.freed++, 0);
  }

  void AllocateUpTo(CellId id, uint64_t limit) {
    Line& line = lines_[id];
    while (line.allocated < line.ends.size() && line.ends[line.allocated] <= limit) {
      const uint32_t block = line.allocated++;
      WriteBlock(id, block, line.ends[block] - (block != 0 ? line.ends[block - 1] : 0));
      FreeWhatIsDue(id);
    }
  }

  void Describe(CellId id) {
    extras::Sysprof::Cell& row = *extras_.mutable_cells(static_cast<int>(lines_[id].number - 1));
    Store(history_.totals[id], *row.mutable_totals());
    row.set_thread(threads_[model_.cells[id].thread]);
    if (!lines_[id].ends.empty()) return;
    const std::vector<uint64_t>& stack = names_.AddressesOf(model_.cells[id].stack);
    row.mutable_addresses()->Add(stack.begin() + 1, stack.end());
  }

  const analysis::Scope& scope_;
  const capture::Model& model_;
  const HeapHistory& history_;
  ExportNames& names_;
  FrameWriter& writer_;
  extras::Sysprof& extras_;
  Table<capture::ThreadId, uint32_t> threads_ = ThreadNumbers(scope_);
  Table<CellId, Line> lines_{model_.cells.size()};
  FrameWriter::Origin origin_{};
};

}  // namespace

HeapHistory HistoryForBlocks(const analysis::Scope& scope) {
  constexpr double kMostMoments = 64;
  const capture::Model& model = scope.model();
  const uint64_t count =
      Rounded(std::min(kBlockBudget / 2 / static_cast<double>(model.cells.size()), kMostMoments));
  std::vector<uint64_t> moments;
  for (uint64_t i = 1; i < count; ++i) moments.push_back(model.duration_ns / count * i);
  return HistoryOf(scope, /*every_heap=*/false, moments);
}

void WriteBlocks(const analysis::Scope& scope, const HeapHistory& history, ExportNames& names,
                 FrameWriter& writer, extras::Sysprof& extras) {
  extras.set_heap(IndexOf(scope.heap()));
  BlockWriter(scope, history, names, writer, extras).Write();
}

}  // namespace dowse::formats::sysprof
