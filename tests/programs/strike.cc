// Preloaded into dowse. STRIKE="STEP SIGNAL WHOM" sends the signal after that many ptrace calls and
// writes of the tracer's, to it, to dowse or to both, and prints a line. So every step can be tried
// on a busy machine.
// flags: -shared -fPIC
#include <dlfcn.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include <csignal>
#include <cstdarg>
#include <sstream>
#include <string>

#include "program.h"

static const auto real_syscall = reinterpret_cast<decltype(&syscall)>(dlsym(RTLD_NEXT, "syscall"));
static const pid_t dowse = getpid();
// Shared, so that the count goes on from one tracing process to the next.
static auto* const steps = static_cast<long*>(
    mmap(nullptr, sizeof(long), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0));

static void CountStep() {
  std::istringstream wish(getenv("STRIKE"));  // NOLINT(concurrency-mt-unsafe)
  long step = 0;
  int signal = 0;
  std::string whom;
  wish >> step >> signal >> whom;
  if (++*steps != step) return;
  CHECK(write(STDOUT_FILENO, "struck\n", 7) == 7);
  if (whom != "tracer") kill(dowse, signal);
  if (whom != "dowse") kill(getpid(), signal);
}

extern "C" long syscall(long number, ...) noexcept {
  va_list list;
  va_start(list, number);
  long words[6];
  for (long& word : words) word = va_arg(list, long);
  va_end(list);
  const long result =
      real_syscall(number, words[0], words[1], words[2], words[3], words[4], words[5]);
  const int error = errno;
  if (number == SYS_ptrace) CountStep();
  errno = error;
  return result;
}

extern "C" ssize_t pwrite(int fd, const void* bytes, size_t count, off_t offset) {
  const long result = real_syscall(SYS_pwrite64, fd, bytes, count, offset);
  const int error = errno;
  if (getpid() != dowse) CountStep();
  errno = error;
  return result;
}
