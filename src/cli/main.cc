#include <unistd.h>

#include <exception>

#include "cli/commands.h"
#include "cli/messages.h"
#include "cli/options/command_line.h"
#include "symbols/download_queue.h"

int main(int count, char** words) try {
  const int status = dowse::cli::RunCommandLine({words + 1, words + count});
  // Exit handlers would tear down the libraries that a download is still using.
  if (!dowse::symbols::DownloadQueue::AwaitCancelled()) _exit(status);
  return status;
} catch (const std::exception& failure) {
  dowse::cli::PrintError(dowse::Error("{}", failure.what()));
  return dowse::cli::kExitError;
}
