#include "collector/memory/holder_search.h"

#include <absl/container/flat_hash_map.h>

#include <algorithm>
#include <map>

#include "attach/target.h"
#include "snapshot/snapshot.h"

namespace dowse::collector {
namespace {

struct Probes {
  std::vector<uint64_t> addresses;
  std::vector<const Block*> blocks;
};

// Some blocks of each cell, spread evenly by their bytes.
Probes ChooseProbes(const LiveBlocks& live) {
  constexpr double kPerCell = 32;
  constexpr double kLeastShare = 1e-4;
  struct Sum {
    double bytes = 0;
    double until_next = 0;
  };
  absl::flat_hash_map<capture::CellId, Sum> sums;
  double total = 0;
  live.ForEachRegion([&](uint64_t /*region*/, const auto& blocks) {
    for (const Block& block : blocks) sums[block.cell].bytes += WeightOf(block.size).bytes.value;
  });
  for (const auto& [cell, sum] : sums) total += sum.bytes;
  Probes probes;
  live.ForEachRegion([&](uint64_t region, const auto& blocks) {
    for (const Block& block : blocks) {
      Sum& sum = sums[block.cell];
      if (sum.bytes <= kLeastShare * total ||
          (sum.until_next -= WeightOf(block.size).bytes.value) >= 0)
        continue;
      sum.until_next = sum.bytes / kPerCell;
      probes.addresses.push_back(region + block.offset);
      probes.blocks.push_back(&block);
    }
  });
  return probes;
}

}  // namespace

void SearchForHolders(const RecordedMemory& memory, bool is_waiting,
                      capture::proto::Update& update) {
  const Probes probes = ChooseProbes(memory.heap.blocks);
  if (probes.blocks.empty() || !attach::CheckPtrace(memory.pid).ok()) return;
  const auto taken = snapshot::OfProcess(
      memory.pid, {is_waiting, {{}, symbols::Reach::kLocalFiles}, probes.addresses});
  if (!taken.ok() || taken->holders.probed.empty()) return;
  std::map<capture::CellId, std::map<std::string, size_t>> votes;
  for (size_t i = 0; i < probes.blocks.size(); ++i)
    ++votes[probes.blocks[i]->cell][taken->holders.HolderOf(taken->holders.probed[i])];
  for (const auto& [cell, counts] : votes) {
    size_t all = 0;
    for (const auto& [name, count] : counts) all += count;
    for (const auto& [name, count] : counts) {
      if (2 * count <= all || name.empty() || name.ends_with("lost]") || name == "[not reached]")
        continue;
      capture::proto::Holder& holder = *update.add_holders();
      holder.set_cell(IndexOf(cell));
      holder.set_name(name);
    }
  }
}

}  // namespace dowse::collector
