// Tells the collector which libraries are where, before it needs to know.
//
// dlopen is not wrapped, since that would change whose search path it uses. A library is announced
// when a stack first passes through it. Its unloading shows when the loader frees its link_map.
#pragma once

#include <link.h>

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>

#include "agent/transport/thread_writer.h"

namespace dowse::agent {

// Whether the library is known never to be unloaded.
bool IsPermanent(const link_map* map);

// A ModuleRecord of either kind.
bool WriteModule(ThreadWriter& writer, wire::RecordKind kind, const link_map& map,
                 uint16_t ticket = 0);

class ModuleWatch {
 public:
  enum class News : uint8_t { kNone, kAnnounced, kFailed };

  // Announces the libraries that came with the program, which are never unloaded.
  bool AnnouncePermanent(ThreadWriter& writer);

  // `address` is in a frame of the calling thread, so its library cannot vanish meanwhile.
  News AnnounceAt(ThreadWriter& writer, uintptr_t address);

  // Whether any word in this stack memory might be a return address that the collector cannot
  // place.
  bool MentionsUnannounced(uintptr_t start, size_t bytes);

  // The caller has the block that `address` names and is about to free it.
  bool IsWatched(uintptr_t address) {
    return may_be_watched_[HintOf(address)].load(std::memory_order_relaxed) &&
           Find(address, address) != nullptr;
  }
  void NoteUnload(ThreadWriter* writer, uintptr_t address);

  uint32_t unload_count() const { return unload_count_.load(std::memory_order_acquire); }

 private:
  static constexpr size_t kWays = 8;
  using Group = std::array<std::atomic<uintptr_t>, kWays>;

  static size_t HintOf(uintptr_t map) { return map / 16 % 1024; }
  std::atomic<uintptr_t>* Find(uintptr_t map, uintptr_t value);
  bool Remember(uintptr_t map);
  bool IsAnnounced(const link_map* map);

  alignas(64) std::atomic<uint32_t> unload_count_ = 0;
  std::atomic<bool> permanent_announced_ = false;
  std::array<std::atomic<bool>, 1024> may_be_watched_{};  // Spares most frees a cache miss.
  alignas(64) std::array<Group, 2048> announced_{};
};

}  // namespace dowse::agent
