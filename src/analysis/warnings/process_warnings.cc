#include "analysis/warnings/process_warnings.h"

#include <map>
#include <utility>

#include "analysis/warnings/affected_processes.h"
#include "analysis/warnings/allocator_warnings.h"
#include "analysis/warnings/explanations.h"
#include "base/text.h"
#include "base/units.h"

namespace dowse::analysis {
namespace {

namespace proto = capture::proto;
using capture::Model;
using Kind = Warning::Kind;

bool MindsMalloc(const Scope& scope) {
  const proto::Start& start = scope.model().start;
  return !start.ignores_heap() && !start.ignores_malloc() &&
         scope.heap() == capture::HeapId::kMalloc;
}

void WarnOfUnrecorded(const Scope& scope, std::vector<Warning>& warnings) {
  const Model& model = scope.model();
  std::map<std::pair<std::string, bool>, AffectedProcesses> hidden;
  std::map<proto::Interruption, AffectedProcesses> interrupted;
  for (const capture::ProcessId id : model.processes.ids()) {
    const proto::Process& facts = model.processes[id].facts;
    if (!scope.Has(id) || !facts.attach_error().empty()) continue;
    if (MindsMalloc(scope) ? facts.obstacle() != proto::OBSTACLE_NONE : !HasAgent(facts))
      hidden[{ObstacleOf(facts), scope.IsVisible(id)}].Add(facts, 1);
    if (facts.interruption() != proto::INTERRUPTION_NONE)
      interrupted[facts.interruption()].Add(facts, 1);
  }
  const auto warn = [&](std::string text) {
    warnings.push_back({Kind::kFigures, std::move(text)});
  };
  for (const auto& [key, who] : hidden) {
    warn(fmt::format("The {} of {} {} be seen: {}.", model.start.ignores_heap() ? "time" : "heap",
                     who.Names(), key.second ? "can perhaps only partly" : "cannot", key.first));
    if (HasAgent(*who.first)) warnings.back().subject = Warning::Subject::kUnseenHeap;
  }
  for (const auto& [interruption, who] : interrupted) {
    warn(fmt::format(
        "The recording of {} ended early: {}. Blocks that show as live may have been freed later.",
        who.Names(), ExplanationOf(interruption, model.start)));
  }
}

void WarnOfPython(const Scope& scope, std::vector<Warning>& warnings) {
  const bool minds_malloc = MindsMalloc(scope);
  AffectedProcesses pooled;
  AffectedProcesses uninterpreted;
  std::string unknown_python;
  for (const capture::ProcessId id : scope.model().processes.ids()) {
    if (!scope.Has(id)) continue;
    const proto::Process& facts = scope.model().processes[id].facts;
    pooled.Add(facts, minds_malloc && facts.python_pools() ? 1 : 0);
    uninterpreted.Add(facts, facts.unknown_python().empty() ? 0 : 1);
    if (unknown_python.empty()) unknown_python = facts.unknown_python();
  }
  if (uninterpreted.processes != 0) {
    warnings.push_back(
        {Kind::kDetail,
         fmt::format("{} runs a build of Python {} that dowse does not know, so its stacks have no "
                     "Python frames. dowse knows 3.9 to 3.14, and the free-threaded 3.14.",
                     uninterpreted.Names(), Printable(unknown_python))});
  }
  if (pooled.processes != 0) {
    warnings.push_back({Kind::kDetail, fmt::format("{} keeps small Python objects in pools of its "
                                                   "own. Set PYTHONMALLOC=malloc to see them.",
                                                   pooled.Names())});
  }
}

void WarnOfMissedCalls(const Scope& scope, std::vector<Warning>& warnings) {
  const Model& model = scope.model();
  const bool minds_malloc = MindsMalloc(scope);
  AffectedProcesses dropped;
  AffectedProcesses unreached;
  AffectedProcesses missed;
  AffectedProcesses bypassed;
  AffectedProcesses unhooked;
  AffectedProcesses thinned;
  AffectedProcesses coarsened;
  for (const capture::ProcessId id : model.processes.ids()) {
    if (!scope.Has(id)) continue;
    const proto::Process& facts = model.processes[id].facts;
    if (!facts.attach_error().empty()) continue;
    dropped.Add(facts, facts.dropped_records());
    unreached.Add(facts, facts.unreached_children());
    missed.Add(facts, facts.dropped_records() == 0 ? facts.missed_frees() : 0);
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
        model.start.targets().empty() ? "A free that is built into the program or a library"
                                      : "A pointer to free that was copied before the attach"));
  }
  if (bypassed.processes != 0) {
    warn(
        fmt::format("In {}, an allocator library could not be hooked. Calls that go straight to it "
                    "are not seen.",
                    bypassed.Names()));
    warnings.back().subject = Warning::Subject::kUnseenHeap;
  }
  if (unhooked.processes != 0) {
    warn(fmt::format(
        "In {}, {} not be hooked, because the program has protected that memory. Calls that go "
        "that way are not seen, so totals may be too low and freed blocks may show as live. Start "
        "it under `dowse run` to see them.",
        unhooked.Names(),
        Counted(unhooked.amount, "function pointer could", "function pointers could")));
    warnings.back().subject = Warning::Subject::kUnseenHeap;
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
}

void WarnOfCoarsening(const Scope& scope, std::vector<Warning>& warnings) {
  AffectedProcesses who;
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
  std::map<std::string, AffectedProcesses> skipped;
  AffectedProcesses late;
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
        {Kind::kDetail, fmt::format("{} held {} before the attach. That has no stacks, and is not "
                                    "counted here. `dowse snapshot` shows what holds it.",
                                    late.Names(), FormatBytes(static_cast<double>(late.amount)))});
    warnings.back().is_of_unseen = true;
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
  std::map<std::string, AffectedProcesses> unsampled;
  for (const capture::ProcessId id : model.processes.ids()) {
    const proto::Process& facts = model.processes[id].facts;
    if (!scope.Has(id)) continue;
    if (facts.timer_error() != 0)
      unsampled["a CPU timer could not be made: " +
                std::generic_category().message(facts.timer_error()) + ". See ulimit -i"]
          .Add(facts, 1);
    if (facts.was_sandboxed())
      unsampled["it installed a seccomp filter that forbids CPU sampling"].Add(facts, 1);
    if (facts.wall_denied() || facts.hangs_denied())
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
  AffectedProcesses flawed;
  AffectedProcesses unmatched;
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

}  // namespace

void WarnOfProcesses(const Scope& scope, std::vector<Warning>& warnings) {
  WarnOfUnrecorded(scope, warnings);
  WarnOfAllocators(scope, warnings);
  WarnOfMissedCalls(scope, warnings);
  WarnOfPython(scope, warnings);
  WarnOfCoarsening(scope, warnings);
  WarnOfAttach(scope, warnings);
  WarnOfTime(scope, warnings);
  WarnOfEvents(scope, warnings);
}

}  // namespace dowse::analysis
