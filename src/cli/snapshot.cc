// dowse snapshot
#include "snapshot/snapshot.h"

#include <fcntl.h>
#include <sys/mman.h>

#include <chrono>
#include <filesystem>

#include "attach/target.h"
#include "base/output_file.h"
#include "base/progress.h"
#include "base/text.h"
#include "cli/arguments.h"
#include "cli/commands.h"
#include "cli/messages.h"
#include "formats/capture_builder.h"
#include "process/facts.h"
#include "process/threads.h"

namespace dowse::cli {
namespace {

Result<snapshot::Snapshot> SnapshotOfProcess(pid_t pid, const snapshot::Options& options) {
  const auto target = attach::OpenTarget(pid, std::nullopt);
  DOWSE_TRY(target.status());
  if (process::StatusFile(process::LiveThreadOf(pid)).Words("VmSize").empty())
    return Error("it is a kernel thread, or is ending");
  if (const Status access = attach::CheckPtrace(pid); !access.ok()) {
    // Preparing a process helps only an attach.
    const std::string message = MessageOf(access);
    if (message.find("LD_PRELOAD") == std::string::npos) return access;
    return Error("{}. Run dowse as root, or give it a core with --core",
                 message.substr(0, message.find(". ")));
  }
  auto taken = snapshot::OfProcess(pid, options);
  if (!absl::IsFailedPrecondition(taken.status())) return taken;
  return Error(
      "{}. With --stop, dowse reads it without a copy, and stops it for some seconds per gigabyte",
      MessageOf(taken.status()));
}

Result<snapshot::Snapshot> TakeSnapshot(const SnapshotArguments& arguments) {
  const snapshot::Options options{arguments.stops, {arguments.debug_directories}};
  if (arguments.pid) {
    auto taken = SnapshotOfProcess(*arguments.pid, options);
    return taken.ok() ? std::move(taken)
                      : Error("cannot take a snapshot of pid {}: {}", *arguments.pid,
                              MessageOf(taken.status()));
  }
  if (!arguments.core) return Error("give a pid, or --core FILE");
  if (access(arguments.core->c_str(), R_OK) != 0)
    return SystemError("cannot open {}", *arguments.core);
  if (std::error_code ignored;
      std::filesystem::equivalent(*arguments.core, arguments.output.value_or(""), ignored))
    return Error("-o {} would overwrite the core", *arguments.output);
  UniqueFd file = OpenRegularFile(*arguments.core);
  if (!file.valid())
    return Error("{} is not a plain file; save the core as one first", *arguments.core);
  auto taken = snapshot::OfCore(std::move(file), options);
  if (!taken.ok()) return Error("{} {}", *arguments.core, MessageOf(taken.status()));
  taken->facts.set_core(*arguments.core);
  return taken;
}

void AddHolders(const snapshot::Snapshot& taken, capture::ProcessId process,
                formats::CaptureBuilder& builder) {
  using Sort = snapshot::HolderTree::Label::Sort;
  const snapshot::HolderTree& tree = taken.holders;
  std::vector<capture::FrameId> by_label(tree.labels.size());
  std::vector<capture::FrameId> frames;
  for (const snapshot::HolderTree::Branch& branch : tree.branches) {
    if (branch.blocks == 0) continue;
    frames.clear();
    pid_t tid = 0;
    for (const auto* at = &branch; at != tree.branches.data(); at = &tree.branches[at->parent]) {
      const snapshot::HolderTree::Label& label = tree.labels[at->label];
      if (by_label[at->label] == capture::FrameId{}) {
        const std::string module = label.sort == Sort::kRoot    ? label.library
                                   : label.sort == Sort::kField ? capture::kFields
                                                                : capture::kTypes;
        by_label[at->label] = builder.FrameFor(builder.ModuleFor(module, ""), at->label,
                                               std::array{symbols::Location{label.name}});
      }
      frames.push_back(by_label[at->label]);
      tid = label.tid;
    }
    std::ranges::reverse(frames);
    const capture::ThreadId thread =
        builder.ThreadFor(process, tid, tid != 0 ? taken.thread_names.at(tid) : "[no thread]");
    builder.heap().Add({0,
                        builder.CellFor(thread, builder.StackOf(frames)),
                        {.live = {static_cast<double>(branch.bytes)},
                         .live_blocks = static_cast<double>(branch.blocks)}});
  }
}

Result<formats::Imported> CaptureOf(const snapshot::Snapshot& taken) {
  formats::CaptureBuilder builder;
  *builder.start().mutable_snapshot() = taken.facts;
  builder.start().set_unix_time_ns(
      std::chrono::nanoseconds(std::chrono::system_clock::now().time_since_epoch()).count());
  capture::proto::Import& about = builder.about();
  about.set_format("a snapshot");
  about.set_has_no_timeline(true);
  about.set_lacks_peak(true);
  about.set_lacks_live(true);
  about.set_lacks_allocated(true);
  about.set_lacks_allocations(true);
  about.set_lacks_temporary(true);
  for (const std::string& flaw : taken.flaws) builder.Warn("The snapshot is partial. " + flaw);
  if (!taken.facts.other_allocator().empty()) {
    builder.Warn(fmt::format(
        "It uses {}, whose blocks dowse cannot list. It can read glibc's malloc and jemalloc 5.3.",
        taken.facts.other_allocator()));
  } else if (taken.facts.allocators().empty()) {
    builder.Warn(
        taken.flaws.empty()
            ? "No heap of glibc's malloc or of jemalloc 5.3 was found in it, and dowse can read no "
              "other."
            : "What is left has no allocator's records, without which no block can be found.");
  }
  for (const std::string& remark : taken.remarks) builder.Note(remark);
  const capture::ProcessId process = builder.AddProcess(taken.pid);
  for (const std::string& word : taken.command) {
    builder.start().add_command(word);
    builder.processes()[process].add_command(word);
  }
  builder.processes()[process].set_ending(capture::proto::ENDING_RUNNING);
  AddHolders(taken, process, builder);
  return builder.Finish();
}

std::string FreeNameFor(const snapshot::Snapshot& taken) {
  const std::string program =
      taken.command.empty() ? "core" : taken.command[0].substr(0, taken.command[0].find(' '));
  std::error_code ignored;
  for (int number = 1;; ++number) {
    std::string name = fmt::format("{}.{}.snapshot{}.dowse", BaseName(program).substr(0, 200),
                                   taken.pid, number > 1 ? fmt::format("-{}", number) : "");
    if (!std::filesystem::exists(name, ignored)) return name;
  }
}

}  // namespace

Status Snapshot(const SnapshotArguments& arguments) {
  if (arguments.output == "-")
    return Error("standard output is for the answer; give -o a file name");
  // Before the process is disturbed.
  const auto folder = std::filesystem::absolute(arguments.output.value_or("any")).parent_path();
  if (access(arguments.output.value_or("").c_str(), W_OK) != 0 && access(folder.c_str(), W_OK) != 0)
    return SystemError("cannot write a capture in {}", folder.string());
  const auto taken = TakeSnapshot(arguments);
  DOWSE_TRY(taken.status());
  const auto made = CaptureOf(*taken);
  DOWSE_TRY(made.status());
  const std::string name = arguments.output.value_or(FreeNameFor(*taken));
  DOWSE_TRY(WriteOutput(name, [&](int fd) { return WriteAll(fd, made->capture); }));

  const UniqueFd copy(memfd_create("snapshot", MFD_CLOEXEC));
  if (!WriteAll(copy.get(), made->capture)) return SystemError("cannot read {} back", name);
  return ReportFrom({.file = name, .top = arguments.top, .json = arguments.json},
                    fmt::format("/proc/self/fd/{}", copy.get()));
}

}  // namespace dowse::cli
