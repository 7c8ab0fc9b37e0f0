#include "agent/linking/libc.h"

#include <gnu/libc-version.h>
#include <sys/auxv.h>

#include <cstdlib>

#include "agent/linking/loaded_object.h"
#include "agent/linking/next_function.h"
#include "agent/state.h"

// NOLINTBEGIN(bugprone-reserved-identifier)
#pragma weak _r_debug
extern "C" {
[[gnu::weak]] extern r_debug* _dl_debug_addr;  // musl's.
int __register_atfork(void (*)(), void (*)(), void (*)(), void*);
int __cxa_atexit(void (*)(void*), void*, void*) noexcept;
}
// NOLINTEND(bugprone-reserved-identifier)

namespace dowse::agent {
namespace {

const link_map* ThreadLibrary() {
  if (IsMusl() || GlibcMinorVersion() >= 34) return LibcMap();
  const link_map* map = &ExecutableMap();
  while (map != nullptr && !LoadedObject(*map).library_name().starts_with("libpthread.so"))
    map = map->l_next;
  return map;
}

void FindThreadFunctions() {
  const link_map* library = ThreadLibrary();
  if (library == nullptr) return;
  const auto find = [library]<typename Function>(Function& function, const char* name) {
    function = reinterpret_cast<Function>(FindDefinition(name, library).address);
  };
  find(thread_functions.get_cpu_clock, "pthread_getcpuclockid");
  find(thread_functions.init_attributes, "pthread_mutexattr_init");
  find(thread_functions.set_robust, "pthread_mutexattr_setrobust");
  find(thread_functions.init_mutex, "pthread_mutex_init");
  find(thread_functions.try_lock, "pthread_mutex_trylock");
  find(thread_functions.make_consistent, "pthread_mutex_consistent");
}

// Before 2.32, the first thread's descriptor notes that it has started another.
void FindThreadFlag() {
  constexpr uintptr_t kOffsetInDescriptor = arch::kHasThreadLocalsBelow ? 24 : 0;
  if (IsMusl()) return;
  inherited.thread_flag = static_cast<const char*>(FindGlobal("__libc_single_threaded"));
  inherited.flag_if_alone = inherited.thread_flag != nullptr ? 1 : 0;
  if (inherited.thread_flag != nullptr || SystemCall(SYS_gettid) != SystemCall(SYS_getpid)) return;
  inherited.thread_flag = reinterpret_cast<const char*>(pthread_self() + kOffsetInDescriptor);
}

}  // namespace

constinit ThreadFunctions thread_functions{};

bool IsMusl() { return &_dl_debug_addr != nullptr; }

int GlibcMinorVersion() {
  if (IsMusl()) return 0;
  const char* version = DOWSE_LIBC(gnu_get_libc_version)();
  return 10 * (version[2] - '0') + version[3] - '0';
}

const r_debug& LoaderList() { return IsMusl() ? *_dl_debug_addr : _r_debug; }

void StudyLibc() {
  kernel_page_bytes = DOWSE_LIBC(getauxval)(AT_PAGESZ);
  FindThreadFunctions();
  FindThreadFlag();
}

// musl's threads form a ring.
bool IsOnlyThread() {
  constexpr uintptr_t kOffsetOfNeighbour = 16;
  return IsMusl() ? Load(pthread_self() + kOffsetOfNeighbour) == pthread_self()
                  : IsSingleThreaded();
}

bool IsPartOfLibc(const link_map* map) {
  if (map == LibcMap() || map == LoaderMap()) return true;
  const std::string_view name = map != nullptr ? LoadedObject(*map).library_name() : "";
  return name.starts_with("libpthread.so") || name.starts_with("libdl.so");
}

void CallAtExit(void (*handler)(int status)) {
  using Handler = decltype(handler);
  void* const argument = reinterpret_cast<void*>(handler);
  if (IsMusl()) {
    DOWSE_LIBC(__cxa_atexit)
    ([](void* given) { reinterpret_cast<Handler>(given)(kUnknownStatus); }, argument, nullptr);
  } else {
    DOWSE_LIBC(on_exit)
    ([](int status, void* given) { reinterpret_cast<Handler>(given)(status); }, argument);
  }
}

void CallAtFork(void (*before)(), void (*in_parent)(), void (*in_child)()) {
  if (IsMusl()) {
    DOWSE_LIBC(pthread_atfork)(before, in_parent, in_child);
  } else {
    DOWSE_LIBC(__register_atfork)(before, in_parent, in_child, nullptr);
  }
}

}  // namespace dowse::agent
