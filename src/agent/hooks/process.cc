// Calls that the collector should hear of: thread names, forks and exits.
#include <pthread.h>
#include <unistd.h>

#include <cstdlib>

#include "agent/lifecycle.h"
#include "agent/linking/next_function.h"
#include "agent/state.h"
#include "agent/transport/scoped_writer.h"

namespace agent = dowse::agent;

extern "C" {

DOWSE_EXPORT int pthread_setname_np(pthread_t thread, const char* name) noexcept {
  const int error = DOWSE_NEXT_OR(pthread_setname_np, ENOSYS)(thread, name);
  if (error == 0) agent::RecordThreadName(thread, name);
  return error;
}

// Unlike fork, it runs no handlers.
// NOLINTNEXTLINE(bugprone-reserved-identifier)
DOWSE_EXPORT pid_t _Fork() noexcept {
  const pid_t pid = DOWSE_NEXT_OR(_Fork, -1)();
  if (pid == 0) agent::AfterForkInChild();
  return pid;
}

DOWSE_EXPORT void _exit(int code) {
  agent::NoteExit(code);
  DOWSE_NEXT(_exit)(code);
  __builtin_unreachable();
}

DOWSE_EXPORT void _Exit(int code) noexcept { _exit(code); }

// AddressSanitizer refuses to start behind another preloaded library unless it is told not to mind.
// NOLINTNEXTLINE(bugprone-reserved-identifier)
DOWSE_EXPORT const char* __asan_default_options() { return "verify_asan_link_order=0"; }

}  // extern "C"
