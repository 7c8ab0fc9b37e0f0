#include "analysis/warnings/generated_code.h"

#include <algorithm>
#include <array>

#include "base/text.h"

namespace dowse::analysis {
namespace {

struct Runtime {
  std::array<std::string_view, 3> modules;  // Without a version.
  std::string_view advice;
};

constexpr auto kRuntimes = std::to_array<Runtime>({
    {{"libjvm"},
     "start java with -XX:+UnlockDiagnosticVMOptions -XX:+DumpPerfMapAtExit "
     "-XX:+PreserveFramePointer. While attached to a running one, run `jcmd PID Compiler.perfmap`"},
    {{"libnode", "node", "nodejs"},
     "start node with --perf-basic-prof --interpreted-frames-native-stack"},
    {{"libcoreclr"},
     "start .NET with DOTNET_PerfMapEnabled=1 DOTNET_EnableWriteXorExecute=0 in its environment"},
});

std::string_view AdviceFor(const capture::Model& model) {
  for (const capture::ModuleId id : model.modules.ids()) {
    const std::string_view file = BaseName(model.modules[id].path());
    for (const Runtime& runtime : kRuntimes) {
      if (!file.empty() && std::ranges::count(runtime.modules, file.substr(0, file.find('.'))) != 0)
        return runtime.advice;
    }
  }
  return "have its runtime write /tmp/perf-PID.map";
}

}  // namespace

void WarnOfGeneratedCode(const Scope& scope, const Measurement& measurement,
                         std::vector<Warning>& warnings) {
  const capture::Model& model = scope.model();
  if (model.start.has_import()) return;
  std::vector<bool> is_generated(model.modules.size());
  for (const capture::ModuleId id : model.modules.ids())
    is_generated[IndexOf(id)] = model.modules[id].path() == capture::kGeneratedCode;
  if (std::ranges::count(is_generated, true) == 0) return;

  // Whether its innermost generated frame has no name. The stubs further out seldom have one.
  std::vector<bool> lacks_name(model.stacks.size());
  for (const capture::StackId id : model.stacks.ids()) {
    const capture::Frame& frame = model.frames[model.stacks[id].frame];
    lacks_name[IndexOf(id)] = is_generated[IndexOf(frame.module)]
                                  ? frame.location_count == 0
                                  : lacks_name[IndexOf(model.stacks[id].caller)];
  }
  // A report of the heap shows CPU time too.
  const bool goes_by_cpu = !IsTime(measurement.metric) && model.has_cpu_time();
  double unnamed = 0;
  double all = 0;
  for (const capture::CellId id : model.cells.ids()) {
    if (!scope.Has(id)) continue;
    const double value = goes_by_cpu ? model.cells[id].time.cpu.value : measurement.cells[id].value;
    all += value;
    unnamed += lacks_name[IndexOf(model.cells[id].stack)] ? value : 0;
  }
  if (unnamed <= all / 20) return;
  warnings.push_back(
      {Warning::Kind::kDetail,
       fmt::format(
           "{:.0f}% of the {} is in or under generated code without names. To get them, {}.",
           100 * unnamed / all, goes_by_cpu ? "CPU time" : "total", AdviceFor(model))});
}

}  // namespace dowse::analysis
