// dowse export
#include <fcntl.h>

#include <filesystem>

#include "base/files.h"
#include "cli/arguments.h"
#include "cli/commands.h"
#include "cli/messages.h"
#include "formats/folded/folded.h"
#include "formats/pprof/pprof.h"

namespace dowse::cli {

Status Export(const ExportArguments& arguments) {
  const bool to_stdout = arguments.output == "-";
  const bool is_pprof = arguments.format == "pprof";
  if (std::error_code ignored;
      !to_stdout && std::filesystem::equivalent(arguments.file, arguments.output, ignored)) {
    return Error("-o {} would overwrite the capture itself", arguments.output);
  }
  if (to_stdout && is_pprof && isatty(STDOUT_FILENO) != 0)
    return Error("a pprof file is binary; give -o a file, or use a pipe");
  capture::Model model;
  const auto answer =
      OpenAndAsk(arguments.file, arguments.selection, capture::Detail::kTotals, model);
  DOWSE_TRY(answer.status());
  for (const analysis::Warning& warning : answer->warnings) PrintWarning(warning.text);

  const UniqueFd output(
      to_stdout ? dup(STDOUT_FILENO)
                : open(arguments.output.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666));
  const auto write = is_pprof ? formats::WritePprof : formats::WriteFolded;
  return output.valid() && write(*answer, output.get())
             ? Status()
             : SystemError("cannot write {}", arguments.output);
}

}  // namespace dowse::cli
