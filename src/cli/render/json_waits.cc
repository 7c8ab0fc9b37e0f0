// Wall time by kind, locks and hangs.
#include "analysis/summaries/hangs.h"
#include "analysis/summaries/wall_times.h"
#include "cli/render/json.h"

namespace dowse::cli {
namespace {

Json StackAsJson(const std::vector<analysis::Place>& stack) {
  Json places = Json::array();
  for (const analysis::Place& place : stack) places.push_back(PlaceAsJson(place));
  return places;
}

}  // namespace

Json WallSitesAsJson(const analysis::Profile& profile, size_t limit) {
  const auto rows = analysis::WallTimes(profile.model(), profile.measurement).BySite(profile.sites);
  Json sites = SitesAsJson(rows, limit);
  for (size_t i = 0; i < sites.size(); ++i)
    sites[i].update({{"kind", rows[i].kind}, {"idle", rows[i].is_idle}});
  return sites;
}

Json WallThreadsAsJson(const analysis::Profile& profile, size_t limit) {
  const capture::Model& model = profile.model();
  const auto rows = analysis::WallTimes(model, profile.measurement).ByThread();
  Json threads = Json::array();
  for (const analysis::ThreadRow& row : First(rows, limit)) {
    const capture::proto::Thread& thread = model.threads[row.thread];
    threads.push_back(
        {{"name", thread.name()},
         {"pid", OrNull(model.processes[capture::ProcessId{thread.process()}].facts.pid())},
         {"tid", OrNull(thread.tid())},
         {"value", Whole(row.total())},
         {"error", 0},
         {"running_ns", Whole(row.running)},
         {"runnable_ns", Whole(row.runnable)},
         {"blocked_ns", Whole(row.blocked)},
         {"idle_ns", Whole(row.idle)}});
  }
  return threads;
}

Json LocksAsJson(const analysis::Profile& profile, const analysis::Measurement& measured,
                 size_t limit) {
  const auto rows = analysis::ByLock(profile, measured);
  Json locks = Json::array();
  for (const analysis::LockRow& row : First(rows, limit)) {
    Json holder = row.holder ? PlaceAsJson(*row.holder) : Json();
    if (row.holder) holder["share"] = row.holder->share;
    locks.push_back({{"name", row.name.text},
                     {"pid", nullptr},
                     {"tid", nullptr},
                     {"value", Whole(row.figure.value())},
                     {"error", Whole(row.figure.Error())},
                     {"kind", analysis::NameOf(row.kind)},
                     {"site", row.name.place ? PlaceAsJson(*row.name.place) : Json()},
                     {"locks", row.locks},
                     {"waits", Whole(row.waits)},
                     {"p99_ns", Whole(row.p99_ns)},
                     {"longest_ns", Whole(row.longest_ns)},
                     {"holder", holder}});
  }
  return locks;
}

Json HangsAsJson(const analysis::Profile& profile) {
  Json hangs = Json::array();
  for (const analysis::Hang& hang : analysis::HangsIn(profile)) {
    Json waiters = Json::array();
    for (const analysis::HungThread& waiter : hang.waiters)
      waiters.push_back({{"tid", waiter.thread->tid()},
                         {"name", waiter.thread->name()},
                         {"waited_ns", waiter.waited_ns},
                         {"stack", StackAsJson(waiter.stack)}});
    const Json owner{{"tid", hang.owner_tid},
                     {"name", hang.owner != nullptr ? Json(hang.owner->name()) : Json()},
                     {"blocked", OrNull(hang.owner_wait)},
                     {"stack", StackAsJson(hang.owner_stack)}};
    hangs.push_back({{"lock", hang.lock.text},
                     {"kind", analysis::NameOf(hang.kind)},
                     {"pid", hang.pid},
                     {"deadlock", OrNull(hang.deadlock)},
                     {"waiters", waiters},
                     {"owner", hang.owner_tid != 0 ? owner : Json()}});
  }
  return hangs;
}

}  // namespace dowse::cli
