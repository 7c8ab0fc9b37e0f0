#include "cli/messages.h"

#include "base/files.h"
#include "base/progress.h"
#include "base/text.h"

namespace dowse::cli {

void PrintNote(std::string_view text) {
  HideProgress();
  WriteAll(STDERR_FILENO, fmt::format("dowse: {}\n", Printable(text)));
}
void PrintWarning(std::string_view text) { PrintNote(fmt::format("warning: {}", text)); }
void PrintError(const Status& status) { PrintNote(MessageOf(status)); }

Status Print(std::string_view text) {
  HideProgress();
  return WriteAll(STDOUT_FILENO, text) ? Status() : SystemError("cannot write the report");
}

}  // namespace dowse::cli
