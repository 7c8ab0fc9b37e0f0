// The dynamic loader's lists of libraries, one for each namespace, and news of what it adds to
// them.
#pragma once

#include <link.h>

#include "agent/linking/loaded_object.h"
#include "agent/linking/next_function.h"

namespace dowse::agent {

const r_debug_extended& FirstNamespace();

// dlmopen makes further ones. glibc lists them since 2.35.
inline const r_debug_extended* NextNamespace(const r_debug_extended& space) {
  return FirstNamespace().base.r_version >= 2 ? space.r_next : nullptr;
}

// Every further namespace has an entry that only stands for the loader.
bool StandsForLoader(const link_map& map);

// No library may be unloaded meanwhile.
template <typename Visit>
void ForEachObject(Visit visit) {
  for (const auto* space = &FirstNamespace(); space != nullptr; space = NextNamespace(*space)) {
    for (const link_map* map = space->base.r_map; map != nullptr; map = map->l_next) {
      if (!StandsForLoader(*map)) visit(*map);
    }
  }
}

// Keeps all lists as they are meanwhile. The thread may hold that lock already.
template <typename Work>
void WithLoaderLock(Work work) {
  const auto once = [](dl_phdr_info* /*unused*/, size_t /*unused*/, void* given) {
    (*static_cast<Work*>(given))();
    return 1;
  };
  DOWSE_LIBC(dl_iterate_phdr)(once, &work);
}

// False while some list is being changed.
bool IsLoaderAtRest();

// Calls `on_new` at least once for each library that is loaded from now on, after it is mapped and
// before it is relocated. The thread then holds the loader's lock. Starting and stopping take the
// HookChangeLock, and fail if the loader's memory is sealed or it is musl's. `on_new` may be null.
void WatchLoader(void (*on_new)(const link_map& map));
void StopWatchingLoader();
bool IsWatchingLoader();

}  // namespace dowse::agent
