#include <unistd.h>

#include <cstdlib>
#include <exception>
#include <new>

#include "cli/commands.h"
#include "cli/messages.h"
#include "cli/options/command_line.h"
#include "symbols/download_queue.h"

int main(int count, char** words) try {
  // The self-contained tree's launcher has kept it from dowse's own loader.
  // NOLINTBEGIN(concurrency-mt-unsafe): there is one thread yet.
  if (const char* preload = std::getenv("DOWSE_PROGRAMS_PRELOAD")) setenv("LD_PRELOAD", preload, 1);
  unsetenv("DOWSE_PROGRAMS_PRELOAD");
  // NOLINTEND(concurrency-mt-unsafe)
  const int status = dowse::cli::RunCommandLine({words + 1, words + count});
  // Exit handlers would tear down the libraries that a download is still using.
  if (!dowse::symbols::DownloadQueue::AwaitCancelled()) _exit(status);
  return status;
} catch (const std::bad_alloc&) {
  dowse::cli::PrintError(
      dowse::Error("out of memory. A capture takes some for each distinct stack and each event; "
                   "raise ulimit -v, or use a larger machine"));
  return dowse::cli::kExitError;
} catch (const std::exception& failure) {
  dowse::cli::PrintError(dowse::Error("{}", failure.what()));
  return dowse::cli::kExitError;
}
