// dlopen cannot be wrapped, and would have run a library's constructors before it returned. But the
// loader always allocates between mapping and relocating, through a pointer to malloc of its own.
#include "agent/linking/loader.h"

#include <pthread.h>

#include <algorithm>
#include <atomic>
#include <cstring>

#include "agent/linking/libc.h"
#include "agent/linking/module_index.h"
#include "agent/linking/page_protections.h"
#include "agent/system.h"
#include "agent/transport/scoped_writer.h"
#include "arch/elf.h"

namespace dowse::agent {
namespace {

// One of the loader's pointers to the allocator.
class WatchedSlot {
 public:
  void Start(const char* name, uintptr_t hook) {
    const uintptr_t slot = Find(name);
    if (slot == 0) return;
    original_ = Load(slot);
    slot_ = slot;
    if (!PageProtections().Replace(LoadedObject(*LoaderMap()), slot, original_, hook)) slot_ = 0;
  }

  void Stop(uintptr_t hook) {
    if (is_on() && PageProtections().Replace(LoadedObject(*LoaderMap()), slot_, hook, original_))
      slot_ = 0;
  }

  bool is_on() const { return slot_ != 0; }
  uintptr_t original() const { return original_; }

 private:
  static uintptr_t Find(const char* name);

  std::atomic<uintptr_t> slot_ = 0;
  std::atomic<uintptr_t> original_ = 0;
};

constinit WatchedSlot loaders_malloc;
constinit WatchedSlot loaders_free;  // Only for the index of modules.
constinit std::atomic<void (*)(const link_map&)> on_new_library = nullptr;

// Other threads come by too, for their thread-local storage. The loader's locks are the recursive
// mutexes among its globals, and while it adds libraries only the loading thread can own one.
bool OwnsLoaderLock() {
  if (IsSingleThreaded()) return true;  // Without libpthread, an old loader notes no owner.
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

// They are at the end of the list.
void ReportNewLibraries(const link_map* map) {
  if (NeedsModuleIndex()) IndexNewModules();
  const auto report = on_new_library.load();
  if (report == nullptr) return;
  while (map != nullptr && map->l_next != nullptr) map = map->l_next;
  for (; map != nullptr; map = map->l_prev) {
    if (StandsForLoader(*map)) continue;
    if (!LoadedObject(*map).is_new()) return;
    report(*map);
  }
}

void* MallocForLoader(size_t bytes) {
  for (const auto* space = &FirstNamespace(); space != nullptr; space = NextNamespace(*space)) {
    if (space->base.r_state == r_debug::RT_ADD && OwnsLoaderLock())
      ReportNewLibraries(space->base.r_map);
  }
  return reinterpret_cast<void* (*)(size_t)>(loaders_malloc.original())(bytes);
}

// The link_map of a library that is being unloaded is freed by the thread that has the lock.
void FreeForLoader(void* block) {
  if (block != nullptr) ForgetModule(block);
  reinterpret_cast<void (*)(void*)>(loaders_free.original())(block);
}

// What the program would get for &name. That is a stub of its own if it has a fixed address.
uintptr_t AddressForProgram(const char* name) {
  const LoadedObject executable(ExecutableMap());
  for (const Elf64_Rela& relocation : executable.call_relocations()) {
    const uintptr_t stub = executable.SymbolOf(relocation).st_value;
    if (stub != 0 && std::strcmp(executable.NameOf(relocation), name) == 0)
      return executable.bias() + stub;
  }
  const LoadedObject owner(*FindDefinition(name, &ExecutableMap()).object);
  return reinterpret_cast<uintptr_t>(owner.AddressOf(*owner.FindFunction(name)));
}

// Until 2.31 the loader is bound as any library is. Later ones fill in the pointers themselves.
uintptr_t WatchedSlot::Find(const char* name) {
  const LoadedObject loader(*LoaderMap());
  for (const auto relocations : {loader.call_relocations(), loader.relocations()}) {
    for (const Elf64_Rela& relocation : relocations) {
      if (arch::StoresSymbolAddress(relocation) &&
          std::strcmp(loader.NameOf(relocation), name) == 0)
        return loader.bias() + relocation.r_offset;
    }
  }
  const auto words = loader.relro_words();
  const auto found = std::ranges::find(words, AddressForProgram(name));
  return found != words.end() ? reinterpret_cast<uintptr_t>(&*found) : 0;
}

}  // namespace

// The program may have a copy of this variable, which the loader does not keep up.
const r_debug_extended& FirstNamespace() {
  if (IsMusl()) return reinterpret_cast<const r_debug_extended&>(LoaderList());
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
  on_new_library = on_new;
  if (IsWatchingLoader() || IsMusl()) return;
  if (NeedsModuleIndex()) {
    ForgetUnloadableModules();
    loaders_free.Start("free", reinterpret_cast<uintptr_t>(FreeForLoader));
    if (!loaders_free.is_on()) return;
    IndexNewModules();
  }
  loaders_malloc.Start("malloc", reinterpret_cast<uintptr_t>(MallocForLoader));
}

void StopWatchingLoader() {
  if (!IsWatchingLoader()) return;
  loaders_malloc.Stop(reinterpret_cast<uintptr_t>(MallocForLoader));
  if (NeedsModuleIndex()) ForgetUnloadableModules();
  loaders_free.Stop(reinterpret_cast<uintptr_t>(FreeForLoader));
}

bool IsWatchingLoader() { return loaders_malloc.is_on(); }

}  // namespace dowse::agent
