#include "cli/recording_steps.h"

#include "analysis/profile/profile.h"
#include "base/progress.h"
#include "base/text.h"
#include "cli/messages.h"
#include "cli/render/reports.h"

namespace dowse::cli {
namespace {

std::string FirstRecordedPool(const capture::Model& model) {
  for (const capture::proto::Pool& pool : model.start.pools()) {
    for (const capture::ProcessId id : model.processes.ids()) {
      const auto* found = analysis::PoolIn(model.processes[id].facts, pool.name());
      if (found != nullptr && found->is_hooked()) return pool.name();
    }
  }
  return "malloc";
}

void PrintSummary(const CaptureFile& file, bool is_quiet) {
  const UniqueFd written = file.OpenForReading();
  if (!written.valid()) return;
  auto model = capture::ReadCapture(written.get(), file.path(), capture::Detail::kTotals);
  if (!model.ok()) return PrintError(model.status());
  // Whoever has named a pool wants to see that.
  analysis::Selection selection{.heap = is_quiet ? "malloc" : FirstRecordedPool(*model)};
  selection.metric = analysis::DefaultMetric(*model, selection.heap);
  if (!is_quiet && selection.IsWhole() && !model->start.finds_leaks()) {
    if (model->has_wall_time()) selection.metric = analysis::Metric::kWall;
    if (model->start.watches_locks()) selection.metric = analysis::Metric::kLockBlame;
  }
  if (!selection.IsWhole())
    model =
        capture::ReadCapture(file.OpenForReading().get(), file.path(), selection.DetailNeeded());
  const auto profile = model.ok() ? analysis::ProfileOf(*model, selection) : model.status();
  if (!profile.ok()) return PrintError(profile.status());
  if (!is_quiet) {
    const std::string text =
        TextReport(*profile,
                   {.file = file.path(),
                    .selection = selection.IsWhole() ? "" : "--heap " + ShellWord(selection.heap),
                    .rows = 6,
                    .is_brief = true},
                   Terminal(STDERR_FILENO));
    HideProgress();
    WriteAll(STDERR_FILENO, "\n" + text);
    return;
  }
  for (const analysis::Warning& warning : profile->warnings) {
    if (warning.AffectsTotals()) PrintWarning(warning.text);
  }
}

}  // namespace

Result<std::vector<recording::Plan>> PlansFor(recording::Arguments arguments, recording::Use use) {
  DOWSE_TRY(recording::Localize(arguments));
  auto made = recording::MakePlans(arguments, use);
  DOWSE_TRY(made.status());
  for (const std::string& warning : made->warnings) PrintWarning(warning);
  return std::move(made->plans);
}

void Conclude(const CaptureFile& file, bool is_quiet) {
  file.Unlock();
  if (!file.is_deleted()) return PrintSummary(file, is_quiet);
  const auto copy = file.Restored();
  PrintWarning(
      fmt::format("{} was deleted while it was written; {}", file.path(),
                  copy.ok() ? "it is saved as " + copy->path() : MessageOf(copy.status())));
  PrintSummary(copy.ok() ? *copy : file, is_quiet);
}

}  // namespace dowse::cli
