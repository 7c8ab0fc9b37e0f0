#include "capture/model.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/text.h"

namespace dowse::capture {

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
    case proto::CUT_REGISTER_UNKNOWN:
      return "[cut: a blocked thread's registers are not known]";
    case proto::CUT_NOT_SAMPLED:
      return "[not sampled]";
    case proto::CUT_QUEUED:
      return "[waiting for a CPU]";
    case proto::CUT_BRIEF_WAITS:
      return "[waits too brief to read]";
    case proto::CUT_IN_AGENT:
      return "[dowse]";
    case proto::CUT_WAIT_LOCK:
      return "[blocked: lock]";
    case proto::CUT_WAIT_CONDITION:
      return "[blocked: condition]";
    case proto::CUT_WAIT_JOIN:
      return "[blocked: join]";
    case proto::CUT_WAIT_SLEEP:
      return "[blocked: sleep]";
    case proto::CUT_WAIT_READ:
      return "[blocked: read]";
    case proto::CUT_WAIT_WRITE:
      return "[blocked: write]";
    case proto::CUT_WAIT_POLL:
      return "[blocked: poll]";
    case proto::CUT_WAIT_OTHER:
      return "[blocked: other]";
    case proto::CUT_HOLDS_LOCK:
      return "[holding a lock]";
    case proto::CUT_HOLDER_UNKNOWN:
      return "[holder not seen]";
    default:
      return "[cut]";
  }
}

void Model::ForEachTick(TickVisitor visit, uint64_t until_ns) const {
  history.ForEachTick(
      {ticks.begin(), std::ranges::upper_bound(ticks, until_ns, {}, &Tick::time_ns)}, cells.size(),
      visit);
}

Peak Model::PeakOf(ProcessId process, HeapId heap) const {
  const auto found = peaks.find({process, heap});
  return found != peaks.end() ? found->second : Peak{};
}

Times Model::TimesOf(const TimeSample& sample) const {
  if (sample.is_of_lock()) return {};
  const double time = sample.nanoseconds;
  // A long stretch off the CPU is many looks joined, not one heavy sample.
  if (sample.kind == proto::Samples::OFF_CPU)
    return {{}, {time, time * std::min(time, static_cast<double>(start.wall_period_ns()))}};
  if (sample.kind == proto::Samples::SUMMED)
    return {{time, time * static_cast<double>(start.cpu_period_ns())}, {}};
  const Estimate estimate{time, sample.kind == proto::Samples::CPU ? time * time : 0};
  return {estimate, sample.kind == proto::Samples::SUPPLIED ? Estimate{} : estimate};
}

std::map<std::string, std::string> Model::LabelsOf(LabelSetId set) const {
  std::map<std::string, std::string> labels;
  for (; set != LabelSetId{}; set = LabelSetId{label_sets[set].parent()})
    labels.emplace(label_sets[set].key(), label_sets[set].value());
  return labels;
}

std::string Model::NameOf(const Frame& frame, const Location* location) const {
  if (frame.is_cut()) return CutName(frame.address);
  if (location != nullptr && location->function != StringId{}) return strings[location->function];
  if (modules[frame.module].path() == kGeneratedCode) return kGeneratedCode;
  return fmt::format("{}+{:#x}", BaseName(modules[frame.module].path()), frame.address);
}

std::string CommandLineOf(const google::protobuf::RepeatedPtrField<std::string>& command) {
  return ShellWords(std::vector(command.begin(), command.end()));
}

std::string TitleOf(const proto::Process& process) {
  // What was read just after an exec is the next program's.
  return process.title().empty() || process.ending() == proto::ENDING_EXEC
             ? CommandLineOf(process.command())
             : process.title();
}

bool HasUnseenAllocator(const proto::Process& process) {
  const auto is_unseen = [](const proto::PatchedAllocator& allocator) {
    return allocator.kind() != proto::PatchedAllocator::KIND_POOL && !allocator.problem().empty();
  };
  return process.bypasses_hooks() || process.unhooked_slots() != 0 ||
         std::ranges::any_of(process.allocators(), is_unseen);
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
