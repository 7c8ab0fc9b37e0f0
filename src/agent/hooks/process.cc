// Calls that the collector should hear of: thread names, forks, loads and exits.
#include <dlfcn.h>
#include <pthread.h>
#include <unistd.h>

#include <cstdlib>

#include "agent/lifecycle.h"
#include "agent/linking/next_function.h"
#include "agent/state.h"
#include "agent/transport/scoped_writer.h"

namespace dowse::agent {
namespace {

void NoteBypass() {
  if (IsRecording()) session.shared->header.bypasses_hooks = 1;
}

}  // namespace
}  // namespace dowse::agent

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

// The loader searches by its caller's address, so these two must end in a jump.
DOWSE_EXPORT void* dlopen(const char* path, int flags) noexcept {
  if ((flags & RTLD_DEEPBIND) != 0) agent::NoteBypass();
  return DOWSE_NEXT_OR(dlopen, nullptr)(path, flags);
}

DOWSE_EXPORT void* dlmopen(Lmid_t space, const char* path, int flags) noexcept {
  if (space != LM_ID_BASE || (flags & RTLD_DEEPBIND) != 0) agent::NoteBypass();
  return DOWSE_NEXT_OR(dlmopen, nullptr)(space, path, flags);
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
