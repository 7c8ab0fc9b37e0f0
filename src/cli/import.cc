// dowse import
#include "formats/import.h"

#include <fcntl.h>

#include <filesystem>

#include "base/files.h"
#include "base/output_file.h"
#include "base/progress.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/messages.h"

namespace dowse::cli {

Status Import(const ImportArguments& arguments) {
  if (std::error_code ignored;
      std::filesystem::equivalent(arguments.file, arguments.output, ignored))
    return Error("-o {} would overwrite the file that is being imported", arguments.output);
  const bool to_stdout = arguments.output == "-";
  if (to_stdout && isatty(STDOUT_FILENO) != 0)
    return Error("a capture is binary; give -o a file, or use a pipe");
  const bool from_stdin = arguments.file == "-";
  const UniqueFd input(from_stdin ? dup(STDIN_FILENO)
                                  : open(arguments.file.c_str(), O_RDONLY | O_CLOEXEC));
  if (!input.valid()) return SystemError("cannot open {}", arguments.file);
  ReportProgress("importing");
  const auto imported = formats::Import(input.get());
  if (!imported.ok())
    return Error("{} {}", from_stdin ? "standard input" : arguments.file,
                 MessageOf(imported.status()));
  DOWSE_TRY(WriteOutput(arguments.output, [&](int fd) { return WriteAll(fd, imported->capture); }));
  for (const std::string& warning : imported->about.warnings()) PrintWarning(warning);
  PrintNote(fmt::format("imported {}{}", imported->about.format(),
                        to_stdout ? "" : ". Next: dowse report " + ShellWord(arguments.output)));
  return {};
}

}  // namespace dowse::cli
