#include "analysis/summaries/wall_times.h"

#include <algorithm>
#include <map>
#include <set>

#include "analysis/summaries/function_times.h"
#include "capture/waits.h"

namespace dowse::analysis {
namespace {

namespace proto = capture::proto;
using capture::CellId;

constexpr std::string_view kRunning = "running";

bool AwaitsOtherThread(uint64_t cut) {
  return cut == proto::CUT_WAIT_CONDITION || cut == proto::CUT_WAIT_JOIN;
}

}  // namespace

// A poll may be for work or for a slow server. It counts as idle in a thread that does next to
// nothing else, if some other thread does.
WallTimes::WallTimes(const capture::Model& model, const Measurement& wall)
    : model_(model), wall_(wall), polls_idly_(model.threads.size()) {
  Table<capture::ThreadId, std::pair<double, double>> busy_and_all(model.threads.size());
  for (const CellId id : model.cells.ids()) {
    const uint64_t cut = model.LastCutOf(model.cells[id].stack);
    auto& [busy, all] = busy_and_all[model.cells[id].thread];
    all += wall.cells[id].value;
    if (!AwaitsOtherThread(cut) && cut != proto::CUT_WAIT_POLL) busy += wall.cells[id].value;
  }
  double longest = 0;
  double most_busy = 0;
  for (const capture::ThreadId id : model.threads.ids()) {
    const auto [busy, all] = busy_and_all[id];
    polls_idly_[IndexOf(id)] = busy < all / 50;
    longest = std::max(longest, all);
    most_busy = std::max(most_busy, busy);
  }
  if (most_busy < longest / 10) polls_idly_.assign(polls_idly_.size(), false);
}

std::string_view WallTimes::KindOf(CellId cell) const {
  const std::string_view wait = capture::WaitNameOf(model_.LastCutOf(model_.cells[cell].stack));
  if (!wait.empty()) return wait;
  return model_.cells[cell].time.cpu.value > 0 ? kRunning : "blocked";
}

bool WallTimes::IsIdle(CellId cell) const {
  const uint64_t cut = model_.LastCutOf(model_.cells[cell].stack);
  return AwaitsOtherThread(cut) ||
         (cut == proto::CUT_WAIT_POLL && polls_idly_[IndexOf(model_.cells[cell].thread)]);
}

template <typename Keeps>
Measurement WallTimes::Part(Keeps keeps) const {
  Measurement part = wall_;
  for (const CellId id : model_.cells.ids()) {
    if (part.cells[id].value != 0 && !keeps(id))
      part.total.estimate.value -= std::exchange(part.cells[id], {}).value;
  }
  return part;
}

Measurement WallTimes::WithoutIdling() const {
  return Part([this](CellId id) { return !IsIdle(id); });
}

std::vector<WallRow> WallTimes::BySite(const Sites& sites) const {
  std::set<std::pair<std::string_view, bool>> classes;
  for (const CellId id : model_.cells.ids()) {
    if (wall_.cells[id].value != 0) classes.emplace(KindOf(id), IsIdle(id));
  }
  std::vector<WallRow> rows;
  for (const auto& its : classes) {
    const auto [kind, is_idle] = its;
    Measurement part = Part([&](CellId id) { return std::pair(KindOf(id), IsIdle(id)) == its; });
    part.total = wall_.total;
    if (kind == kRunning) {
      for (FunctionRow& row : ByFunction(model_, part, sites)) {
        if (row.figure.value() >= 0.5)
          rows.push_back({{std::move(row.place), row.figure, std::move(row.caller)}, kind});
      }
      continue;
    }
    for (SiteRow& row : analysis::BySite(model_, part, sites)) {
      row.figure.estimate.variance *= 1 - row.figure.value() / wall_.total.value();
      rows.push_back({std::move(row), kind, is_idle});
    }
  }
  std::ranges::stable_sort(rows, std::greater(), [](const WallRow& row) {
    return std::pair(!row.is_idle, row.figure.value());
  });
  return rows;
}

std::vector<ThreadRow> WallTimes::ByThread() const {
  std::map<capture::ThreadId, std::pair<ThreadRow, std::map<std::string_view, double>>> sums;
  for (const CellId id : model_.cells.ids()) {
    const double time = wall_.cells[id].value;
    if (time == 0) continue;
    auto& [row, waits] = sums[model_.cells[id].thread];
    if (KindOf(id) == kRunning) {
      row.running += time;
    } else if (model_.LastCutOf(model_.cells[id].stack) == proto::CUT_QUEUED) {
      row.runnable += time;
    } else {
      row.blocked += time;
      row.idle += IsIdle(id) ? time : 0;
      waits[KindOf(id)] += time;
    }
  }
  std::vector<ThreadRow> rows;
  for (const auto& [thread, sum] : sums) {
    ThreadRow& row = rows.emplace_back(sum.first);
    row.thread = thread;
    const auto time_of = [](const auto& wait) { return wait.second; };
    if (!sum.second.empty())
      row.main_wait = std::ranges::max_element(sum.second, {}, time_of)->first;
  }
  std::ranges::stable_sort(rows, std::greater(),
                           [](const ThreadRow& row) { return row.total() - row.idle; });
  return rows;
}

}  // namespace dowse::analysis
