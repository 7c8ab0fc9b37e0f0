#include "agent/stacks/module_watch.h"

#include <dlfcn.h>
#include <sys/auxv.h>

#include <algorithm>
#include <cstring>
#include <tuple>

#include "agent/linking/libc.h"
#include "agent/linking/loaded_object.h"
#include "agent/linking/loader.h"
#include "agent/linking/next_function.h"
#include "agent/start_values.h"
#include "agent/state.h"
#include "agent/transport/backpressure.h"

namespace dowse::agent {
namespace {

// The executable has no name, as the collector has its descriptor. After `ld.so ./program` that is
// the loader's, and the kernel has loaded no interpreter.
const char* NameOfModule(const link_map& map) {
  if (&map != &ExecutableMap()) return map.l_name;
  if (DOWSE_LIBC(getauxval)(AT_BASE) != 0) return "";
  if (*map.l_name != '\0') return map.l_name;
  const auto* name = reinterpret_cast<const char*>(DOWSE_LIBC(getauxval)(AT_EXECFN));
  // Before 2.36, glibc leaves the loader's name there.
  const char* first = InitialArguments()[0];
  return GlibcMinorVersion() >= 36 || first == nullptr ? name : first;
}

bool HasOnlyPermanent() {
  return inherited.last_permanent_module->l_next == nullptr &&
         NextNamespace(FirstNamespace()) == nullptr;
}

}  // namespace

bool IsPermanent(const link_map* map) {
  return map == &AgentMap() || (map != nullptr && CameWithProgram(*map));
}

bool WriteModule(ThreadWriter& writer, wire::RecordKind kind, const link_map& map,
                 uint16_t ticket) {
  const bool is_permanent = IsPermanent(&map);
  const char* path = NameOfModule(map);
  const size_t path_bytes = strnlen(path, wire::kMaxPathBytes);
  const size_t bytes = wire::PaddedLength(sizeof(wire::ModuleRecord) + path_bytes);
  auto* record = Reserve<wire::ModuleRecord>(writer, bytes, Priority::kEssential);
  if (record == nullptr) return false;
  *record = {};
  const LoadedObject object(map);
  std::tie(record->start, record->end) = object.extent();
  if (record->end == 0) return ticket == 0;  // Without headers it is as good as generated code.
  record->bias = map.l_addr;
  record->path_bytes = path_bytes;
  record->ticket = ticket;
  record->is_permanent = is_permanent;
  record->is_executable = map.l_prev == nullptr && is_permanent;
  record->is_agent = &map == &AgentMap() || object.library_name().starts_with("libdowse.so");
  const auto build_id = object.build_id();
  record->build_id_bytes = std::min(build_id.size(), record->build_id.size());
  std::copy_n(build_id.begin(), record->build_id_bytes, record->build_id.begin());
  std::memcpy(record + 1, path, path_bytes);
  record->header = {wire::MakeTag(kind, bytes), Now()};
  writer.ring.Commit(bytes);
  return true;
}

std::atomic<uintptr_t>* ModuleWatch::Find(uintptr_t map, uintptr_t value) {
  for (auto& slot : announced_[(map * 0x9e3779b97f4a7c15 >> 40U) % announced_.size()]) {
    if (slot.load(std::memory_order_acquire) == value) return &slot;
  }
  return nullptr;
}

bool ModuleWatch::Remember(uintptr_t map) {
  while (Find(map, map) == nullptr) {
    std::atomic<uintptr_t>* slot = Find(map, 0);
    if (slot == nullptr) return false;
    uintptr_t empty = 0;
    slot->compare_exchange_strong(empty, map);
  }
  return true;
}

bool ModuleWatch::IsAnnounced(const link_map* map) {
  const auto address = reinterpret_cast<uintptr_t>(map);
  if (Find(address, address) != nullptr) return true;
  if (!IsPermanent(map)) return false;
  Remember(address);
  return true;
}

// Flags are set only after the record is visible. Two threads may then announce the same library,
// which the collector tolerates, but none can rely on an announcement that is still on its way.
bool ModuleWatch::AnnouncePermanent(ThreadWriter& writer) {
  if (permanent_announced_.load(std::memory_order_acquire)) return true;
  for (const link_map* map = inherited.last_permanent_module; map != nullptr; map = map->l_prev) {
    if (!WriteModule(writer, wire::RecordKind::kModuleLoad, *map)) return false;
  }
  if (!inherited.is_preloaded && !WriteModule(writer, wire::RecordKind::kModuleLoad, AgentMap()))
    return false;
  permanent_announced_.store(true, std::memory_order_release);
  return true;
}

ModuleWatch::News ModuleWatch::AnnounceAt(ThreadWriter& writer, uintptr_t address) {
  if (HasOnlyPermanent()) return News::kNone;
  const link_map* map = ModuleAt(address);
  if (map == nullptr || IsAnnounced(map)) return News::kNone;
  if (!WriteModule(writer, wire::RecordKind::kModuleLoad, *map)) return News::kFailed;
  may_be_watched_[HintOf(reinterpret_cast<uintptr_t>(map))] = true;
  session.sampled.Insert(reinterpret_cast<uintptr_t>(map));
  return Remember(reinterpret_cast<uintptr_t>(map)) ? News::kAnnounced : News::kFailed;
}

bool ModuleWatch::MentionsUnannounced(uintptr_t start, size_t bytes) {
  if (HasOnlyPermanent()) return false;
  for (uintptr_t at = start; at + sizeof(uintptr_t) <= start + bytes; at += sizeof(uintptr_t)) {
    const uintptr_t word = Load(at);
    if (word < kSmallestPageBytes || word > wire::kRuleAddressMask || word - start < bytes)
      continue;
    // The word may be stale and its library on the way out, so the link_map is not read.
    if (const link_map* map = ModuleAt(word); map != nullptr && !IsAnnounced(map)) return true;
  }
  return false;
}

void ModuleWatch::NoteUnload(ThreadWriter* writer, uintptr_t address) {
  while (std::atomic<uintptr_t>* slot = Find(address, address)) slot->store(0);
  ++unload_count_;
  if (writer == nullptr) return;
  const auto inside = reinterpret_cast<uintptr_t>(reinterpret_cast<const link_map*>(address)->l_ld);
  WriteRecord(*writer, wire::RecordKind::kModuleUnload, wire::ModuleUnloadRecord{.address = inside},
              Priority::kEssential);
}

}  // namespace dowse::agent
