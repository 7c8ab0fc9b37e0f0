// What differs between C libraries. One agent serves musl and all glibcs since 2.17, so it imports
// only what they all have, and looks up the rest.
#pragma once

#include <link.h>
#include <pthread.h>

#include <cstdint>

namespace dowse::agent {

bool IsMusl();

// 36 for glibc 2.36, and zero for musl.
int GlibcMinorVersion();

// The loader's list of libraries, as a debugger sees it. glibc may not keep up its state.
const r_debug& LoaderList();

// Before glibc 2.34 these are in libpthread, and null unless that is loaded at the start.
struct ThreadFunctions {
  decltype(&pthread_getcpuclockid) get_cpu_clock;
  decltype(&pthread_mutexattr_init) init_attributes;
  decltype(&pthread_mutexattr_setrobust) set_robust;
  decltype(&pthread_mutex_init) init_mutex;
  decltype(&pthread_mutex_trylock) try_lock;
  decltype(&pthread_mutex_consistent) make_consistent;
};
[[gnu::visibility("hidden")]] extern constinit ThreadFunctions thread_functions;

// Call it once, at the start.
void StudyLibc();

// For the moments when it is worth more than IsSingleThreaded's single load.
bool IsOnlyThread();

// libc, the loader, or a library that was later merged into libc.
bool IsPartOfLibc(const link_map* map);

// `handler` is not told the status if libc does not know it.
void CallAtExit(void (*handler)(int status));
inline constexpr int kUnknownStatus = INT32_MIN;

void CallAtFork(void (*before)(), void (*in_parent)(), void (*in_child)());

}  // namespace dowse::agent
