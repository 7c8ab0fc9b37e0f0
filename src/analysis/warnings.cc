#include "analysis/warnings.h"

#include <map>
#include <utility>

#include "analysis/sufferers.h"
#include "base/text.h"
#include "base/units.h"

namespace dowse::analysis {
namespace {

namespace proto = capture::proto;
using capture::Model;
using Kind = Warning::Kind;

const char* ExplanationOf(proto::Interruption interruption, const proto::Start& start) {
  // An import of dowse's own export still knows its --buffer.
  const bool is_foreign = start.has_import() && start.ring_bytes() == 0;
  switch (interruption) {
    case proto::INTERRUPTION_RING_FULL:
      return is_foreign ? "a buffer overran. Use a larger shmem_size_bytes, or block_client"
                        : "a buffer overran under --when-full stop. Use a larger --buffer, or "
                          "--when-full wait";
    case proto::INTERRUPTION_CLOCK_DENIED:
      return "it entered a sandbox in which the clock cannot be read";
    case proto::INTERRUPTION_CORRUPT:
      return "its buffer was corrupt. The program probably writes through a wild pointer";
    default:
      return "the cause is not known to this version of dowse";
  }
}

void WarnOfFile(const Model& model, std::vector<Warning>& warnings) {
  // An import says for itself what was wrong with its source.
  if (model.integrity != capture::Integrity::kComplete &&
      (model.start.import().warnings().empty() ||
       model.integrity == capture::Integrity::kDamaged)) {
    const char* cause = model.integrity == capture::Integrity::kDamaged
                            ? "the file is damaged from there on"
                            : "it is still being written, or was cut off";
    warnings.push_back(
        {Kind::kFigures, fmt::format("The capture is incomplete: it ends at {}; {}. Blocks that "
                                     "show as live may have been freed later.",
                                     FormatDuration(model.duration_ns), cause)});
  }
  if (!model.end.guardrail().empty())
    warnings.push_back({Kind::kFigures, fmt::format("A guardrail ended the recording: {}.",
                                                    model.end.guardrail())});
  if (!model.start.gap_cause().empty()) {
    warnings.push_back(
        {Kind::kFigures,
         fmt::format("There is a gap of {} before this part: {}. Blocks from then count as live, "
                     "but all else from that time is in no file.",
                     FormatDuration(model.start.gap_ns()), model.start.gap_cause())});
  }
  if (model.start.earlier_parts() != 0) {
    warnings.push_back({Kind::kDetail, fmt::format("This is part {} of a longer recording. Its "
                                                   "live bytes include those from earlier parts.",
                                                   uint64_t{model.start.earlier_parts()} + 1)});
  }
  if (model.end.refused_processes() != 0) {
    warnings.push_back(
        {Kind::kFigures,
         fmt::format("{} refused: past the limit on processes, run by another user, or with "
                     "another version's agent.",
                     Counted(model.end.refused_processes(), "process was", "processes were"))});
  }
}

void WarnOfSysprof(const proto::End& end, std::vector<Warning>& warnings) {
  const auto warn = [&](uint64_t count, const char* one, const char* many, const char* rest) {
    if (count != 0) warnings.push_back({Kind::kFigures, Counted(count, one, many) + rest});
  };
  warn(end.broken_rings(), "Sysprof ring was", "Sysprof rings were",
       " corrupt, and later events there are lost. A child that writes after a fork can cause "
       "this.");
  warn(end.filled_rings(), "Sysprof ring", "Sysprof rings",
       " filled up, so events may be lost. Use a larger --buffer.");
  warn(end.stray_frames(), "Sysprof frame was", "Sysprof frames were",
       " left out, for being malformed or from a process that is not recorded.");
  if (end.unweighed_samples() != 0)
    warnings.push_back({Kind::kDetail,
                        "Sysprof's samples have no period, so each counts as 1 ms. Trust their "
                        "shares, not their times."});
}

// A file that dowse exported has warnings that its facts give rise to again.
void WarnOfImport(const proto::Import& import, std::vector<Warning>& warnings) {
  const auto add = [&](Kind kind, const std::string& text) {
    if (std::ranges::find(warnings, text, &Warning::text) == warnings.end())
      warnings.push_back({kind, text});
  };
  for (const std::string& text : import.warnings()) add(Kind::kFigures, text);
  for (const std::string& text : import.notes()) add(Kind::kDetail, text);
}

void WarnOfProcesses(const Scope& scope, std::vector<Warning>& warnings) {
  const Model& model = scope.model();
  std::map<std::pair<proto::Obstacle, bool>, Sufferers> hidden;
  std::map<proto::Interruption, Sufferers> interrupted;
  Sufferers dropped;
  Sufferers unreached;
  Sufferers missed;
  Sufferers pooled;
  Sufferers bypassed;
  Sufferers unhooked;
  Sufferers thinned;
  Sufferers coarsened;
  for (const capture::ProcessId id : model.processes.ids()) {
    if (!scope.Has(id)) continue;
    const proto::Process& facts = model.processes[id].facts;
    if (!facts.attach_error().empty()) continue;
    const bool minds_malloc = !model.start.ignores_heap() && !model.start.ignores_malloc() &&
                              scope.heap() == capture::HeapId::kMalloc;
    if (minds_malloc ? facts.obstacle() != proto::OBSTACLE_NONE : !HasAgent(facts))
      hidden[{facts.obstacle(), scope.IsVisible(id)}].Add(facts, 1);
    if (facts.interruption() != proto::INTERRUPTION_NONE)
      interrupted[facts.interruption()].Add(facts, 1);
    dropped.Add(facts, facts.dropped_records());
    unreached.Add(facts, facts.unreached_children());
    missed.Add(facts, facts.dropped_records() == 0 ? facts.missed_frees() : 0);
    pooled.Add(facts, minds_malloc && facts.python_pools() ? 1 : 0);
    bypassed.Add(facts, minds_malloc && facts.bypasses_hooks() ? 1 : 0);
    unhooked.Add(facts, minds_malloc ? facts.unhooked_slots() : 0);
    const bool is_exact = !model.start.auto_interval() && model.start.interval() == 0;
    thinned.Add(facts,
                is_exact && facts.mean_interval() != 0 && facts.least_interval() == 0 ? 1 : 0);
    coarsened.Add(facts, !is_exact && facts.outran_collector() ? 1 : 0);
  }
  const auto warn = [&](std::string text) {
    warnings.push_back({Kind::kFigures, std::move(text)});
  };
  for (const auto& [key, who] : hidden) {
    warn(fmt::format("The {} of {} {} be seen: {}.", model.start.ignores_heap() ? "time" : "heap",
                     who.Names(), key.second ? "can perhaps only partly" : "cannot",
                     analysis::ExplanationOf(key.first)));
  }
  for (const auto& [interruption, who] : interrupted) {
    warn(fmt::format(
        "The recording of {} ended early: {}. Blocks that show as live may have been freed later.",
        who.Names(), ExplanationOf(interruption, model.start)));
  }
  if (dropped.processes != 0) {
    warn(
        fmt::format("A buffer overran in {}, and {} dropped. Totals are too low, and freed blocks "
                    "may show as live. Use {}a larger --buffer (it was {}) or a wider --interval.",
                    dropped.Names(), Counted(dropped.amount, "record was", "records were"),
                    model.start.waits_when_full() ? "" : "--when-full wait, ",
                    FormatBytes(static_cast<double>(model.start.ring_bytes()))));
  }
  if (unreached.processes != 0) {
    warn(
        fmt::format("{} started {} that could not be recorded, because of a sandbox, another "
                    "network namespace or a lack of descriptors.",
                    unreached.Names(),
                    Counted(unreached.amount, "program or process", "programs or processes")));
  }
  if (missed.processes != 0) {
    warn(fmt::format(
        "In {}, {} reused without a free that dowse could see, so other freed blocks "
        "may show as live. {} can cause this.",
        missed.Names(), Counted(missed.amount, "address was", "addresses were"),
        model.start.targets().empty() ? "A library loaded with RTLD_DEEPBIND"
                                      : "A pointer to free that was copied before the attach"));
  }
  if (bypassed.processes != 0) {
    warn(
        fmt::format("In {}, a library was loaded with RTLD_DEEPBIND or dlmopen. Its own calls to "
                    "the allocator are not seen.",
                    bypassed.Names()));
  }
  if (unhooked.processes != 0) {
    warn(fmt::format(
        "In {}, {} not be hooked, because the program has protected that memory. Calls that go "
        "that way are not seen, so totals may be too low and freed blocks may show as live. Start "
        "it under `dowse run` to see them.",
        unhooked.Names(),
        Counted(unhooked.amount, "function pointer could", "function pointers could")));
  }
  if (coarsened.processes != 0) {
    warnings.push_back(
        {Kind::kDetail,
         fmt::format("dowse fell behind {} for a time, and sampled it less instead of making it "
                     "wait. The error bars allow for that.",
                     coarsened.Names())});
  }
  if (thinned.processes != 0) {
    warn(fmt::format(
        "Despite --exact, the heap of {} was only sampled while the collector did not answer.",
        thinned.Names()));
  }
  if (pooled.processes != 0) {
    warnings.push_back({Kind::kDetail, fmt::format("{} keeps small Python objects in pools of its "
                                                   "own. Set PYTHONMALLOC=malloc to see them.",
                                                   pooled.Names())});
  }
}

void WarnOfCoarsening(const Scope& scope, std::vector<Warning>& warnings) {
  Sufferers who;
  const proto::Process* coarsest = nullptr;
  for (const capture::ProcessId id : scope.model().processes.ids()) {
    const proto::Process& facts = scope.model().processes[id].facts;
    if (!scope.Has(id) || facts.least_interval() == 0) continue;
    who.Add(facts, 1);
    if (coarsest == nullptr || facts.least_interval() > coarsest->least_interval())
      coarsest = &facts;
  }
  if (coarsest == nullptr) return;
  warnings.push_back(
      {Kind::kFigures,
       fmt::format("A guardrail widened the sampling interval of {} to {}: {}. The error bars "
                   "allow for that.",
                   who.Names(), FormatBytes(static_cast<double>(coarsest->least_interval())),
                   coarsest->coarsened_for())});
}

void WarnOfAttach(const Scope& scope, std::vector<Warning>& warnings) {
  const Model& model = scope.model();
  std::map<std::string, Sufferers> skipped;
  Sufferers late;
  for (const capture::ProcessId id : model.processes.ids()) {
    const proto::Process& facts = model.processes[id].facts;
    if (!scope.Has(id)) continue;
    if (!facts.attach_error().empty()) skipped[facts.attach_error()].Add(facts, 1);
    if (scope.IsVisible(id) && scope.heap() == capture::HeapId::kMalloc)
      late.Add(facts, facts.held_bytes());
  }
  for (const auto& [cause, who] : skipped)
    warnings.push_back({Kind::kFigures, fmt::format("Skipped {}: {}.", who.Names(), cause)});
  if (late.processes != 0) {
    warnings.push_back(
        {Kind::kDetail,
         fmt::format("{} held {} before the attach. That has no stacks, and is not counted here. "
                     "Frees through a pointer to free that was copied before then are not seen.",
                     late.Names(), FormatBytes(static_cast<double>(late.amount)))});
  }
  if (model.start.ignores_malloc() && scope.heap() == capture::HeapId::kMalloc) {
    warnings.push_back(
        {Kind::kDetail,
         model.heaps.size() > 1
             ? fmt::format("The config left malloc out. Choose another heap, such as --heap {}.",
                           ShellWord(model.heaps[capture::HeapId{1}]))
             : "The config left malloc out, and the program has none of the heaps that it names."});
  }
}

void WarnOfTime(const Scope& scope, std::vector<Warning>& warnings) {
  const Model& model = scope.model();
  if (model.start.cpu_period_ns() == 0 || model.start.has_import()) return;
  std::map<std::string, Sufferers> unsampled;
  for (const capture::ProcessId id : model.processes.ids()) {
    const proto::Process& facts = model.processes[id].facts;
    if (!scope.Has(id)) continue;
    if (facts.timer_error() != 0)
      unsampled["a CPU timer could not be made: " +
                std::generic_category().message(facts.timer_error()) + ". See ulimit -i"]
          .Add(facts, 1);
    if (facts.was_sandboxed())
      unsampled["it installed a seccomp filter that forbids CPU sampling"].Add(facts, 1);
    if (facts.wall_denied())
      unsampled["its blocked threads could not be read, which takes the right to ptrace it"].Add(
          facts, 1);
  }
  for (const auto& [cause, who] : unsampled)
    warnings.push_back({Kind::kFigures, fmt::format("Some time of {} is not sampled, because {}.",
                                                    who.Names(), cause)});

  const auto note_rate = [&](const char* kind, double period_ns, uint64_t asked_ns,
                             const char* cause) {
    if (period_ns <= 1.25 * static_cast<double>(asked_ns)) return;
    warnings.push_back(
        {Kind::kDetail,
         fmt::format("{} samples came at {:.0f} Hz, not the {:.0f} Hz asked for, because {}. "
                     "Totals are still right.",
                     kind, 1e9 / period_ns, 1e9 / static_cast<double>(asked_ns), cause)});
  };
  constexpr uint64_t kEnoughSamples = 10;
  if (model.cpu_samples >= kEnoughSamples)
    note_rate("CPU", model.sampled_cpu_ns / static_cast<double>(model.cpu_samples),
              model.start.cpu_period_ns(),
              "a CPU timer fires only if its thread is running at one of the kernel's ticks");
  if (model.duration_ns / kEnoughSamples > model.end.mean_wall_period_ns())
    note_rate("Wall-clock", static_cast<double>(model.end.mean_wall_period_ns()),
              model.start.wall_period_ns(), "looking at every thread takes time");
  if (!model.start.chosen_threads().empty() && model.cpu_samples == 0)
    warnings.push_back({Kind::kFigures, "No thread that matches --thread was sampled on a CPU."});
}

void WarnOfEvents(const Scope& scope, std::vector<Warning>& warnings) {
  Sufferers flawed;
  Sufferers unmatched;
  for (const capture::ProcessId id : scope.model().processes.ids()) {
    const proto::Process& facts = scope.model().processes[id].facts;
    flawed.Add(facts, scope.Has(id) ? facts.flawed_events() : 0);
    unmatched.Add(facts, scope.Has(id) ? facts.unmatched_frees() : 0);
  }
  if (flawed.processes != 0) {
    warnings.push_back(
        {Kind::kFigures, fmt::format("In {}, {} cut or dropped, for a null pointer, text that is "
                                     "too long or not UTF-8, a bad id or a limit.",
                                     flawed.Names(),
                                     Counted(flawed.amount, "call of the event API was",
                                             "calls of the event API were"))});
  }
  if (unmatched.processes != 0) {
    warnings.push_back(
        {Kind::kDetail,
         fmt::format("In the custom heaps of {}, {} no recorded block.", unmatched.Names(),
                     Counted(unmatched.amount, "free matched", "frees matched"))});
  }
}

void WarnOfLateMoment(const Scope& scope, Metric metric, std::vector<Warning>& warnings) {
  const auto moment_ns = scope.selection().to_ns;
  if (!moment_ns || (metric != Metric::kLive && metric != Metric::kMapped)) return;
  for (const capture::ProcessId id : scope.model().processes.ids()) {
    if (scope.Has(id) && !scope.model().processes[id].EndedBefore(*moment_ns)) return;
  }
  warnings.push_back(
      {Kind::kDetail,
       fmt::format("Every process had ended before {}, so nothing is held then. Give "
                   "no moment to see what each held at its end.",
                   FormatDuration(*moment_ns))});
}

std::string Share(double part, double whole) {
  return part < whole / 1000 ? "Under 0.1%" : fmt::format("{:.1f}%", 100 * part / whole);
}

}  // namespace

std::string ExplanationOf(proto::Obstacle obstacle) {
  switch (obstacle) {
    case proto::OBSTACLE_STATIC:
      return "it is statically linked (as most Go programs are), so nothing can be preloaded. Link "
             "it dynamically";
    case proto::OBSTACLE_SETUID:
      return "it is setuid or setgid, so the loader ignores LD_PRELOAD. Run dowse as the program's "
             "owner";
    case proto::OBSTACLE_MUSL:
      return "it uses musl, and the agent needs glibc";
    case proto::OBSTACLE_OTHER_ARCHITECTURE:
      return "it is a 32-bit program, or one for another CPU";
    case proto::OBSTACLE_AGENT_UNREADABLE:
      return "it cannot read the agent's file, as another user or in another root. Install dowse "
             "where it can";
    case proto::OBSTACLE_OWN_MALLOC:
      return "an allocator built into the executable defines malloc itself. Link the allocator as "
             "a shared library";
    case proto::OBSTACLE_NO_SHARED_MEMORY:
      return "it could not share memory with the collector. Raise its limits on file size and "
             "address space";
    case proto::OBSTACLE_GO:
      return "it is a Go program, whose heap does not come from malloc. Only C code's calls are "
             "shown; use Go's own pprof";
    case proto::OBSTACLE_BUILT_IN_ALLOCATOR:
      return "it has an allocator built into the executable. Only calls to the C library's are "
             "shown";
    case proto::OBSTACLE_COLLECTOR_LIMITS:
      return "dowse itself ran out of descriptors or address space. Raise the hard limit with "
             "ulimit -n or -v";
    case proto::OBSTACLE_ATTACHED_PARENT:
      return "an attach covers forks, but not the programs that they start. Add --later and "
             "--name, or --all";
    case proto::OBSTACLE_OLD_LIBC:
      return "its glibc is older than 2.35. Run it with a newer one";
    case proto::OBSTACLE_NO_AGENT:
      return "the agent never started in it. It may have failed to load, or have file capabilities";
    default:
      return "the cause is not known to this version of dowse";
  }
}

Gaps GapsIn(const Model& model, const Measurement& measurement, const Sites& sites) {
  std::vector<bool> is_cut(model.stacks.size());
  for (const capture::StackId id : model.stacks.ids()) {
    const capture::Stack& stack = model.stacks[id];
    const capture::Frame& frame = model.frames[stack.frame];
    is_cut[IndexOf(id)] = stack.caller == capture::StackId{}
                              ? frame.is_cut() && frame.address != proto::CUT_QUEUED &&
                                    frame.address != proto::CUT_BRIEF_WAITS
                              : is_cut[IndexOf(stack.caller)];
  }
  Gaps gaps;
  for (const capture::CellId id : model.cells.ids()) {
    const capture::StackId stack = model.cells[id].stack;
    const double value = measurement.cells[id].value;
    const capture::Frame& leaf = model.frames[model.stacks[stack].frame];
    if (leaf.is_cut() && leaf.address == proto::CUT_NOT_SAMPLED) {
      gaps.unsampled += value;
    } else if (is_cut[IndexOf(stack)]) {
      gaps.cut += value;
    }
    const capture::Frame& site = model.frames[model.stacks[sites.SiteOf(stack).stack].frame];
    if (site.location_count == 0 && !site.is_cut()) gaps.unnamed += value;
  }
  return gaps;
}

std::vector<Warning> WarningsFor(const Scope& scope, const Measurement& measurement,
                                 const Gaps& gaps) {
  std::vector<Warning> warnings;
  WarnOfFile(scope.model(), warnings);
  WarnOfProcesses(scope, warnings);
  WarnOfCoarsening(scope, warnings);
  WarnOfAttach(scope, warnings);
  WarnOfTime(scope, warnings);
  WarnOfEvents(scope, warnings);
  WarnOfSysprof(scope.model().end, warnings);
  WarnOfLateMoment(scope, measurement.metric, warnings);
  const double total = measurement.total.value();
  if (gaps.cut >= 0.5) {
    warnings.push_back(
        {Kind::kDetail,
         fmt::format(
             "{} of the total has a stack that is cut short; the stack's first frame says why.",
             Share(gaps.cut, total))});
  }
  if (measurement.metric == Metric::kCpu && scope.model().supplied_samples != 0 &&
      scope.model().cpu_samples != 0) {
    warnings.push_back(
        {Kind::kDetail,
         "The program's own samples are added to dowse's, so some time may count twice."});
  }
  if (gaps.unsampled > total / 20) {
    warnings.push_back(
        {Kind::kDetail,
         fmt::format("{} of the time is not sampled. Threads that end within a few milliseconds, "
                     "or that block signals by raw system calls, are missed.",
                     Share(gaps.unsampled, total))});
  }
  if (!IsTime(measurement.metric) && measurement.total.Error() > total) {
    warnings.push_back({Kind::kDetail,
                        "The sampling was too coarse to pin this figure down. Record with a narrow "
                        "--interval, or --exact."});
  }
  if (gaps.unnamed > total / 100) {
    warnings.push_back(
        {Kind::kDetail, fmt::format("{} of the total is at sites without symbols. Install debug "
                                    "symbols or set DEBUGINFOD_URLS, then run `dowse symbolize`.",
                                    Share(gaps.unnamed, total))});
  }
  if (measurement.is_highest_tick) {
    warnings.push_back(
        {Kind::kDetail,
         "No exact peak is stored for this selection, so this is its highest tick. A brief spike "
         "between ticks is missed, and with sampling the figure leans high."});
  }
  WarnOfImport(scope.model().start.import(), warnings);
  return warnings;
}

}  // namespace dowse::analysis
