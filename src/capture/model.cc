#include "capture/model.h"

#include <fmt/core.h>

#include "base/text.h"

namespace dowse::capture {
namespace {

const char* CutName(uint64_t cut) {
  switch (cut) {
    case proto::CUT_FRAMES_OMITTED:
      return "[middle of a deep stack omitted]";
    case proto::CUT_NO_UNWIND_INFO:
      return "[cut: no unwind information]";
    case proto::CUT_LEFT_THE_STACK:
      return "[cut: unwinding left the stack]";
    case proto::CUT_STACK_TOO_LARGE:
      return "[cut: stack too large to copy]";
    case proto::CUT_NO_ANSWER:
      return "[cut: no answer from the collector]";
    case proto::CUT_BINARY_MISSING:
      return "[cut: binary could not be read]";
    case proto::CUT_UNSUPPORTED_RULE:
      return "[cut: unsupported unwind rule]";
    case proto::CUT_TOO_MANY_STACKS:
      return "[cut: too many distinct stacks]";
    default:
      return "[cut]";
  }
}

}  // namespace

std::string Model::NameOf(const Frame& frame, const Location* location) const {
  if (frame.is_cut()) return CutName(frame.address);
  if (location != nullptr && location->function != StringId{}) return strings[location->function];
  return fmt::format("{}+{:#x}", BaseName(modules[frame.module].path()), frame.address);
}

std::string CommandLineOf(const google::protobuf::RepeatedPtrField<std::string>& command) {
  return ShellWords(std::vector(command.begin(), command.end()));
}

std::string EndingOf(const proto::Process& process) {
  switch (process.ending()) {
    case proto::ENDING_RUNNING:
      return "running";
    case proto::ENDING_EXIT:
      return fmt::format("exit {}", process.ending_code());
    case proto::ENDING_SIGNAL:
      return fmt::format("signal {}", process.ending_code());
    case proto::ENDING_EXEC:
      return "exec";
    case proto::ENDING_DETACHED:
      return "detached";
    default:
      return "unknown";
  }
}

}  // namespace dowse::capture
