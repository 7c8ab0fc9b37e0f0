#include "agent/linking/module_index.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <span>

#include "agent/linking/libc.h"
#include "agent/linking/loaded_object.h"
#include "agent/state.h"

namespace dowse::agent {
namespace {

// The map is written last and cleared first, so a reader that sees the same one twice has its
// range.
struct IndexEntry {
  std::atomic<const link_map*> map;
  std::atomic<uintptr_t> start;
  std::atomic<uintptr_t> end;
};
constinit std::array<IndexEntry, 8192> entries{};
constinit std::atomic<size_t> used_count = 0;

std::span<IndexEntry> Used() { return {entries.data(), used_count.load()}; }

IndexEntry* EntryOf(const void* map) {
  const auto used = Used();
  const auto found = std::ranges::find_if(used, [map](const auto& one) { return one.map == map; });
  return found != used.end() ? &*found : nullptr;
}

void Fill(size_t index, const link_map& map) {
  const auto [start, end] = LoadedObject(map).extent();
  entries[index].start = start;
  entries[index].end = end;
  entries[index].map = &map;
  for (size_t count = used_count; count <= index;)
    used_count.compare_exchange_weak(count, index + 1);
}

// musl only adds to its list, but takes back what a failed dlopen has added. Threads that race here
// write the same values.
void IndexInOrder() {
  size_t index = used_count;
  const link_map* map = index == 0 ? &ExecutableMap() : entries[index - 1].map.load()->l_next;
  for (; map != nullptr && index < entries.size(); map = map->l_next) {
    std::atomic_thread_fence(std::memory_order_acquire);
    if (LoaderList().r_state != r_debug::RT_CONSISTENT) return;
    Fill(index++, *map);
  }
}

}  // namespace

const link_map* IndexedModuleAt(uintptr_t address) {
  if (IsMusl()) IndexInOrder();
  // A library can lie in the gap between another's segments, so the innermost one counts.
  const link_map* found = nullptr;
  uintptr_t found_start = 0;
  for (const IndexEntry& entry : Used()) {
    if (address >= entry.end.load(std::memory_order_relaxed)) continue;
    const link_map* map = entry.map;
    const uintptr_t start = entry.start;
    if (map == nullptr || start < found_start || address < start || address >= entry.end ||
        entry.map != map)
      continue;
    found = map;
    found_start = start;
  }
  return found;
}

void IndexNewModules() {
  if (IsMusl()) return IndexInOrder();
  const link_map* map = &ExecutableMap();
  while (map->l_next != nullptr) map = map->l_next;
  for (; map != nullptr && EntryOf(map) == nullptr; map = map->l_prev) {
    const IndexEntry* vacant = EntryOf(nullptr);
    const size_t index = vacant != nullptr ? vacant - entries.data() : used_count.load();
    if (index < entries.size()) Fill(index, *map);
  }
}

void ForgetModule(const void* map) {
  if (IndexEntry* entry = EntryOf(map)) entry->map = nullptr;
}

void ForgetUnloadableModules() {
  for (IndexEntry& entry : Used()) {
    if (entry.map != nullptr && !CameWithProgram(*entry.map)) entry.map = nullptr;
  }
}

}  // namespace dowse::agent
