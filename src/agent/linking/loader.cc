// dlopen cannot be wrapped, and would have run a library's constructors before it returned. But the
// loader always allocates between mapping and relocating, through a pointer to malloc of its own.
#include "agent/linking/loader.h"

#include <pthread.h>

#include <atomic>
#include <cstring>

#include "agent/linking/page_protections.h"
#include "agent/system.h"
#include "agent/transport/scoped_writer.h"

namespace dowse::agent {
namespace {

constinit std::atomic<uintptr_t> watched_slot = 0;
constinit std::atomic<uintptr_t> loaders_malloc = 0;
constinit std::atomic<void (*)(const link_map&)> on_new_library = nullptr;

// Other threads come by too, for their thread-local storage. The loader's locks are the recursive
// mutexes among its globals, and while it adds libraries only the loading thread can own one.
bool OwnsLoaderLock() {
  const LoadedObject loader(*LoaderMap());
  const Elf64_Sym* globals = loader.Find("_rtld_global", /*is_variable=*/true);
  if (globals == nullptr) return false;
  const uintptr_t start = loader.bias() + globals->st_value;
  const int32_t tid = OwnTid();
  for (size_t at = 0; at + sizeof(pthread_mutex_t) <= globals->st_size;
       at += alignof(pthread_mutex_t)) {
    const auto mutex = Load<pthread_mutex_t>(start + at).__data;
    if (mutex.__owner == tid && mutex.__kind == PTHREAD_MUTEX_RECURSIVE && mutex.__count != 0)
      return true;
  }
  return false;
}

// They are at the end of the list, and cannot be found by address until they are relocated.
void ReportNewLibraries(const link_map* map) {
  while (map != nullptr && map->l_next != nullptr) map = map->l_next;
  for (; map != nullptr; map = map->l_prev) {
    if (StandsForLoader(*map)) continue;
    if (ModuleAt(reinterpret_cast<uintptr_t>(map->l_ld)) == map) return;
    on_new_library.load()(*map);
  }
}

void* MallocForLoader(size_t bytes) {
  for (const auto* space = &FirstNamespace(); space != nullptr; space = NextNamespace(*space)) {
    if (space->base.r_state == r_debug::RT_ADD && OwnsLoaderLock())
      ReportNewLibraries(space->base.r_map);
  }
  return reinterpret_cast<void* (*)(size_t)>(loaders_malloc.load())(bytes);
}

// What the program would get for &malloc. That is a stub of its own if it has a fixed address.
uintptr_t AddressOfMalloc() {
  const LoadedObject executable(ExecutableMap());
  for (const Elf64_Rela& relocation : executable.call_relocations()) {
    const uintptr_t stub = executable.SymbolOf(relocation).st_value;
    if (stub != 0 && std::strcmp(executable.NameOf(relocation), "malloc") == 0)
      return executable.bias() + stub;
  }
  const LoadedObject owner(*FindDefinition("malloc", &ExecutableMap()).object);
  return reinterpret_cast<uintptr_t>(owner.AddressOf(*owner.FindFunction("malloc")));
}

}  // namespace

// The program may have a copy of this variable, which the loader does not keep up.
const r_debug_extended& FirstNamespace() {
  return *static_cast<const r_debug_extended*>(FindOnce([] {
    const LoadedObject loader(*LoaderMap());
    return Definition{loader.AddressOf(*loader.Find("_r_debug", /*is_variable=*/true))};
  }));
}

bool StandsForLoader(const link_map& map) {
  const link_map* loader = LoaderMap();
  return map.l_ld == nullptr || (&map != loader && map.l_ld == loader->l_ld);
}

bool IsLoaderAtRest() {
  for (const auto* space = &FirstNamespace(); space != nullptr; space = NextNamespace(*space)) {
    if (space->base.r_state != r_debug::RT_CONSISTENT) return false;
  }
  return true;
}

void WatchLoader(void (*on_new)(const link_map& map)) {
  if (IsWatchingLoader()) return;
  on_new_library = on_new;
  loaders_malloc = AddressOfMalloc();
  const LoadedObject loader(*LoaderMap());
  for (const uintptr_t& slot : loader.relro_words()) {
    const auto address = reinterpret_cast<uintptr_t>(&slot);
    if (slot != loaders_malloc) continue;
    watched_slot = address;
    if (!PageProtections().Replace(loader, address, slot,
                                   reinterpret_cast<uintptr_t>(MallocForLoader)))
      watched_slot = 0;
    return;
  }
}

void StopWatchingLoader() {
  if (IsWatchingLoader() &&
      PageProtections().Replace(LoadedObject(*LoaderMap()), watched_slot,
                                reinterpret_cast<uintptr_t>(MallocForLoader), loaders_malloc))
    watched_slot = 0;
}

bool IsWatchingLoader() { return watched_slot != 0; }

}  // namespace dowse::agent
