// dowse doctor
#include <absl/strings/str_join.h>
#include <linux/capability.h>
#include <sys/resource.h>
#include <sys/utsname.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <set>

#include "analysis/warnings/allocator_warnings.h"
#include "attach/injection.h"
#include "attach/wake_signal.h"
#include "base/text.h"
#include "base/units.h"
#include "cli/commands.h"
#include "cli/launch/agent_environment.h"
#include "cli/messages.h"
#include "cli/render/terminal.h"
#include "collector/common/clock.h"
#include "daemon/sockets.h"
#include "process/facts.h"
#include "process/threads.h"
#include "symbols/symbolizer.h"

namespace dowse::cli {
namespace {

class Findings {
 public:
  void Good(const char* topic, const std::string& text) { Add("ok  ", topic, text); }
  void Limited(const char* topic, const std::string& text) {
    Add(terminal_.Yellow("note"), topic, text);
  }

  // Returns whether it is ok.
  bool Check(const char* topic, const Status& status, const std::string& if_good) {
    Add(status.ok() ? "ok  " : terminal_.Bold("FAIL"), topic,
        status.ok() ? if_good : MessageOf(status));
    all_work_ &= status.ok();
    return status.ok();
  }

  const std::string& text() const { return text_; }
  bool all_work() const { return all_work_; }

 private:
  void Add(const std::string& mark, const char* topic, const std::string& text) {
    text_ += fmt::format("{}  {:<10} {}\n", mark, topic, Printable(text));
  }

  Terminal terminal_{STDOUT_FILENO};
  std::string text_;
  bool all_work_ = true;
};

void ExamineKernel(Findings& findings) {
  utsname system{};
  uname(&system);
  char* rest = nullptr;
  const long major = std::strtol(system.release, &rest, 10);
  const std::pair version(major, std::strtol(rest + 1, nullptr, 10));
  findings.Check("kernel",
                 version >= std::pair(5L, 6L)
                     ? Status()
                     : Error("Linux {} is too old: run needs 5.3, and attach 5.6", system.release),
                 fmt::format("Linux {}", system.release));
  if (collector::Clock::BestKind() != wire::ClockKind::kCycleCounter)
    findings.Limited("clock",
                     "the kernel does not trust the cycle counter, so each record costs more");
}

void ExamineRights(Findings& findings) {
  const int scope = attach::PtraceScope().value_or(0);
  if (scope < 3 && attach::HasCapability(CAP_SYS_PTRACE)) {
    findings.Good("ptrace", "dowse may attach to any user's process");
  } else if (scope == 0) {
    findings.Good("ptrace", "dowse may attach to your own processes; run it as root for others");
  } else {
    findings.Limited("ptrace",
                     fmt::format("kernel.yama.ptrace_scope is {}, so only prepared processes can "
                                 "be attached to. {}tart programs with libdowse.so.1 in LD_PRELOAD",
                                 scope, scope < 3 ? "Run dowse as root, set it to 0, or s" : "S"));
  }
  if (!attach::HasCapability(CAP_SYS_ADMIN))
    findings.Limited("seccomp",
                     "processes with a filter, as in most containers, take CAP_SYS_ADMIN. Run "
                     "dowse as root on the host");
}

// Returns the files without line numbers.
std::vector<std::string> FilesWithoutLines(pid_t tid) {
  std::vector<std::string> bare;
  std::set<std::string> seen;
  for (const process::Region& region : process::RegionsOf(tid)) {
    if (!region.is_code || region.path.empty() ||
        region.path.find("libdowse") != std::string::npos || !seen.insert(region.path).second)
      continue;
    const auto binary = elf::Binary::Open(
        OpenRegularFile(fmt::format("/proc/{}/root{}", tid, region.path)), region.path);
    if (binary == nullptr || !symbols::Symbolizer(binary, {}).has_lines())
      bare.emplace_back(BaseName(region.path));
  }
  return bare;
}

void ExamineSymbols(pid_t tid, Findings& findings) {
  constexpr size_t kMostShown = 6;
  std::vector<std::string> bare = FilesWithoutLines(tid);
  if (bare.empty()) return findings.Good("symbols", "all of its code has debug information");
  if (const size_t count = bare.size(); count > kMostShown) {
    bare.resize(kMostShown);
    bare.push_back(fmt::format("and {} more", count - kMostShown));
  }
  findings.Limited("symbols", fmt::format("no debug information for {}. Build with -g, install "
                                          "debug packages or set DEBUGINFOD_URLS",
                                          absl::StrJoin(bare, ", ")));
}

// What the agent needs in order to be loaded.
Status CheckSurroundings(pid_t tid) {
  constexpr long kNeededDescriptors = 5;
  std::error_code error;
  const bool has_proc =
      std::filesystem::is_symlink(fmt::format("/proc/{}/root/proc/thread-self", tid), error);
  if (!has_proc && !attach::IsPrepared(tid))
    return Error("it has no /proc, through which the agent is loaded. Mount /proc in its root");
  const long held = std::distance(
      std::filesystem::directory_iterator(fmt::format("/proc/{}/fd", tid), error), {});
  if (rlimit limit{}; prlimit(tid, RLIMIT_NOFILE, nullptr, &limit) == 0 &&
                      std::cmp_greater(held + kNeededDescriptors, limit.rlim_cur))
    return Error(
        "it has used up its descriptors, and the agent needs {} for a moment. Raise its limit with "
        "`prlimit --nofile`",
        kNeededDescriptors);
  return {};
}

void ExamineWayIn(pid_t pid, Findings& findings) {
  const pid_t tid = process::LiveThreadOf(pid);
  Status way = attach::CheckPtrace(pid);
  if (way.ok()) {
    attach::TableCache tables;
    findings.Check("libc", attach::AddressMap::Of(tid, tables).status(), "glibc 2.17 or later");
    way = attach::CheckSeccomp(tid, nullptr);
  }
  if (!way.ok() && attach::IsPrepared(pid))
    return findings.Good("attach", "by a signal, since it is prepared");
  way = way.ok() ? CheckSurroundings(tid) : attach::ExplainIfUnwakeable(pid, way);
  findings.Check(
      "attach", way,
      attach::IsPrepared(pid) ? "by ptrace, or by a signal, since it is prepared" : "by ptrace");
  if (way.ok() && process::StatusFile(tid).Number("Seccomp") != 0)
    findings.Limited("seccomp",
                     "it has a filter. dowse reads that as it attaches, and stays out if it could "
                     "harm the program");
}

void ExamineHeap(pid_t tid, Findings& findings) {
  if (attach::HasRings(tid))
    findings.Limited(
        "recording",
        "it is being recorded, or was until lately. Only one recording can hold it at a time");
  patching::Planner planner({});
  bool sees_all = true;
  attach::ProcessPatches(tid, planner).plans().ForEach([&](const wire::PatchPlan& plan) {
    if (plan.is_only_if_needed) return;
    capture::proto::PatchedAllocator allocator;
    allocator.set_name(plan.facts.name.data());
    allocator.set_module(plan.facts.module.data());
    allocator.set_is_hooked(plan.site_count != 0);
    allocator.set_problem(plan.facts.problem.data());
    if (!allocator.problem().empty()) {
      sees_all = false;
      return findings.Limited("heap", Printable(analysis::ExplanationOf(allocator)));
    }
    allocator.set_problem("an attach stops all threads for a moment to patch it");
    findings.Good("allocator", Printable(analysis::ExplanationOf(allocator)));
  });
  if (sees_all) {
    findings.Good(
        "heap",
        fmt::format("new allocations can be seen; the {} that it holds now will have no stacks",
                    FormatBytes(static_cast<double>(process::StatusFile(tid).anonymous_bytes()))));
  }
}

}  // namespace

Result<bool> Doctor(std::optional<int32_t> pid) {
  if (pid) {
    const Status found = attach::OpenTarget(*pid, std::nullopt).status();
    if (!found.ok()) return Error("cannot examine pid {}: {}", *pid, MessageOf(found));
  }
  Findings findings;
  ExamineKernel(findings);
  Status agents = FindAgent().status();
  agents.Update(attach::ReadPayload().status());
  findings.Check("agent", agents, LibraryPath(wire::kLibraryFileName));
  if (!pid) {
    ExamineRights(findings);
    const auto reply = daemon::Ask(std::nullopt, {"list"});
    if (absl::IsDeadlineExceeded(reply.status()))
      findings.Limited("daemon", MessageOf(reply.status()));
    else
      findings.Good("daemon", reply.ok() ? "one is running; see `dowse ctl list`"
                                         : "none is running, and only `dowse ctl` needs one");
    const std::vector<std::string> bare = FilesWithoutLines(getpid());
    if (std::ranges::count(bare, "libc.so.6") != 0)
      findings.Limited("symbols",
                       "the system's libraries have no debug information. Install their debug "
                       "packages, or set DEBUGINFOD_URLS");
  } else if (findings.Check(
                 "program", attach::CheckProgram(*pid),
                 Shortened(Printable(ShellWords(process::CommandOf(process::LiveThreadOf(*pid)))),
                           120))) {
    ExamineWayIn(*pid, findings);
    const pid_t tid = process::LiveThreadOf(*pid);
    if (!process::RegionsOf(tid).empty()) {
      ExamineHeap(tid, findings);
      ExamineSymbols(tid, findings);
    }
  }
  DOWSE_TRY(Print(findings.text()));
  return findings.all_work();
}

}  // namespace dowse::cli
