#include "cli/launch/own_process.h"

#include <fcntl.h>
#include <malloc.h>
#include <sys/resource.h>

#include "base/files.h"

namespace dowse::cli {

void OccupyStandardDescriptors() {
  UniqueFd null;
  do {
    null.release();
    null = UniqueFd(open("/dev/null", O_RDWR | O_CLOEXEC));
  } while (null.valid() && null.get() <= STDERR_FILENO);
}

void RaiseOwnLimits() {
  for (const auto resource : {RLIMIT_NOFILE, RLIMIT_AS}) {
    rlimit limit{};
    getrlimit(resource, &limit);
    limit.rlim_cur = limit.rlim_max;
    setrlimit(resource, &limit);
    // Each further arena would reserve 64 MiB.
    if (resource == RLIMIT_AS && limit.rlim_max != RLIM_INFINITY)
      mallopt(M_ARENA_MAX, 1);  // NOLINT(concurrency-mt-unsafe): no threads yet
  }
}

// NOLINTBEGIN(concurrency-mt-unsafe): no threads yet
void TuneMallocForOneRecording() {
  if (rlimit limit{}; getrlimit(RLIMIT_AS, &limit) != 0 || limit.rlim_cur != RLIM_INFINITY) return;
  // A thread's arena would otherwise grow by a page at a time, each with a system call.
  mallopt(M_TOP_PAD, 4 << 20);
  // That setting stops these from rising by themselves.
  mallopt(M_MMAP_THRESHOLD, 4 << 20);
  mallopt(M_TRIM_THRESHOLD, 8 << 20);
}
// NOLINTEND(concurrency-mt-unsafe)

}  // namespace dowse::cli
