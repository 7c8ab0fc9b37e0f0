#include "analysis/summaries/hangs.h"

#include <algorithm>
#include <map>

#include "capture/waits.h"

namespace dowse::analysis {
namespace {

namespace proto = capture::proto;
using capture::CellId;
using capture::ThreadId;

// By lock: the number of its deadlock, and its place in the cycle. A thread waits for one lock, so
// one walk from each finds every cycle. A wait with a deadline will end, and so is part of none.
std::map<uint32_t, std::pair<uint32_t, uint32_t>> FindDeadlocks(const capture::Model& model) {
  const auto thread_of = [&](uint32_t cell) { return model.cells[CellId{cell}].thread; };
  std::map<ThreadId, const proto::Hang*> waits;
  for (const proto::Hang& hang : model.hangs) {
    if (!hang.has_deadline()) waits[thread_of(hang.cell())] = &hang;
  }
  std::map<uint32_t, std::pair<uint32_t, uint32_t>> found;
  for (uint32_t count = 0; !waits.empty();) {
    std::vector<const proto::Hang*> path;
    ThreadId next = waits.begin()->first;
    while (const auto wait = waits.extract(next))
      next = thread_of(path.emplace_back(wait.mapped())->owner_cell());
    const auto start = std::ranges::find_if(
        path, [&](const proto::Hang* hang) { return thread_of(hang->cell()) == next; });
    count += start != path.end() ? 1 : 0;
    for (auto hang = start; hang != path.end(); ++hang)
      found[(*hang)->lock()] = {count, hang - start};
  }
  return found;
}

std::vector<Place> StackOf(const Profile& profile, const Sites& sites, uint32_t cell) {
  const capture::Model& model = profile.model();
  const capture::StackId stack = model.cells[CellId{cell}].stack;
  std::vector<Place> places;
  if (model.LastCutOf(stack) == proto::CUT_HOLDER_UNKNOWN) return places;
  for (const Call call : CallsFrom(model, sites.SiteOf(stack))) {
    Place place = PlaceOf(model, call);
    if (places.empty() || (!sites.PassesOver(call) && !IsStartUpCode(place)))
      places.push_back(std::move(place));
  }
  return places;
}

}  // namespace

std::vector<Hang> HangsIn(const Profile& profile) {
  const capture::Model& model = profile.model();
  if (model.hangs.empty()) return {};
  const LockNames names(profile);
  const Sites sites = Sites::Of(model, profile.scope.selection(), /*is_for_time=*/false).value();
  auto deadlocks = FindDeadlocks(model);
  std::map<std::tuple<bool, std::pair<uint32_t, uint32_t>, uint32_t>, Hang> by_lock;
  for (const proto::Hang& row : model.hangs) {
    if (!profile.scope.HasButForHeap(CellId{row.cell()}) ||
        row.since_ns() > profile.scope.selection().to_ns.value_or(UINT64_MAX))
      continue;
    const capture::Cell& cell = model.cells[CellId{row.cell()}];
    const auto place = deadlocks[row.lock()];
    Hang& hang = by_lock[{place.first == 0, place, row.lock()}];
    hang.waiters.push_back({&model.threads[cell.thread], row.time_ns() - row.since_ns(),
                            StackOf(profile, sites, row.cell())});
    if (hang.waiters.size() > 1) continue;
    hang.lock = names.Of(capture::LockId{row.lock()}, cell.stack);
    hang.kind = model.locks[capture::LockId{row.lock()}].kind();
    hang.pid = model.processes[cell.process].facts.pid();
    hang.owner_tid = row.owner_tid();
    hang.deadlock = place.first;
    if (row.owner_cell() == 0) continue;
    const capture::Cell& owner = model.cells[CellId{row.owner_cell()}];
    hang.owner = &model.threads[owner.thread];
    hang.owner_wait = capture::WaitNameOf(model.LastCutOf(owner.stack));
    hang.owner_stack = StackOf(profile, sites, row.owner_cell());
  }
  std::vector<Hang> hangs;
  for (auto& [key, hang] : by_lock) {
    std::ranges::stable_sort(hang.waiters, std::greater(), &HungThread::waited_ns);
    hangs.push_back(std::move(hang));
  }
  std::ranges::stable_sort(hangs, std::greater(), [](const Hang& hang) {
    return hang.deadlock != 0 ? UINT64_MAX : hang.waiters[0].waited_ns;
  });
  return hangs;
}

}  // namespace dowse::analysis
