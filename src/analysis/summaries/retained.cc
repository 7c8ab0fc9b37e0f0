#include "analysis/summaries/retained.h"

#include <absl/container/flat_hash_map.h>

#include <algorithm>

namespace dowse::analysis {

std::vector<Retainer> RetainersOf(const Profile& profile) {
  const capture::Model& model = profile.model();
  std::vector<Retainer> tree(1);
  std::vector<uint32_t> parents(1);
  Table<capture::StackId, uint32_t> by_stack;
  absl::flat_hash_map<std::pair<uint32_t, std::string>, uint32_t> by_name;
  for (const capture::StackId id : model.stacks.ids()) {
    const Place place = PlaceOf(model, {id});
    const uint32_t parent = by_stack[model.stacks[id].caller];
    const auto [entry, is_new] = by_name.try_emplace({parent, place.function}, tree.size());
    by_stack.Add(entry->second);
    if (!is_new) continue;
    tree.push_back({place.function, place.library == capture::kTypes});
    parents.push_back(parent);
  }
  for (const capture::CellId id : model.cells.ids()) {
    if (profile.measurement.cells[id].value == 0) continue;
    Retainer& retainer = tree[by_stack[model.cells[id].stack]];
    retainer.own_bytes += profile.measurement.cells[id].value;
    retainer.blocks += model.cells[id].total.live_blocks;
  }
  for (uint32_t index = tree.size(); index-- != 0;) {
    Retainer& retainer = tree[index];
    retainer.retained += retainer.own_bytes;
    std::ranges::sort(retainer.children, {},
                      [&](uint32_t child) { return std::pair(-tree[child].retained, child); });
    if (index == 0 || retainer.retained <= 0) continue;
    tree[parents[index]].retained += retainer.retained;
    tree[parents[index]].children.push_back(index);
  }
  return tree;
}

capture::proto::Snapshot::Arena TotalOf(const capture::proto::Snapshot& snapshot) {
  capture::proto::Snapshot::Arena total;
  total.mutable_free_by_size()->Resize(64, 0);
  for (const auto& arena : snapshot.arenas()) {
    total.set_in_use(total.in_use() + arena.in_use());
    total.set_cached(total.cached() + arena.cached());
    total.set_free(total.free() + arena.free());
    total.set_returnable(total.returnable() + arena.returnable());
    for (int bits = 0; bits < std::min(arena.free_by_size_size(), total.free_by_size_size());
         ++bits)
      total.set_free_by_size(bits, total.free_by_size(bits) + arena.free_by_size(bits));
  }
  return total;
}

std::vector<ResidentShare> ResidentSharesOf(const capture::proto::Snapshot& snapshot) {
  const capture::proto::Survey& survey = snapshot.resident();
  return {{"heap", "the heap", survey.allocator()},
          {"anonymous", "other anonymous mappings", survey.rest()},
          {"shared", "shared memory", survey.shared()},
          {"stacks", "thread stacks", survey.stacks()},
          {"files", "file-backed pages", survey.files()},
          {"static_data", "static data", survey.static_data()},
          {"dowse", "dowse itself", survey.dowse()}};
}

}  // namespace dowse::analysis
