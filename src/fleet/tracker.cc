#include "fleet/tracker.h"

#include <algorithm>
#include <future>

#include "analysis/selection/scope.h"

namespace dowse::fleet {

using namespace std::chrono_literals;

Tracker::Tracker(OnDump on_dump, std::function<void(const std::string&)> warn)
    : on_dump_(std::move(on_dump)),
      warn_(std::move(warn)),
      thread_([this](const std::stop_token& stop) { Run(stop); }) {}

void Tracker::Add(uint32_t recording, Source source) {
  const std::lock_guard lock(mutex_);
  recordings_[recording].reset(new Followed{std::move(source), Tally(on_dump_ != nullptr)});
}

void Tracker::AddFile(uint32_t recording, UniqueFd file) {
  std::unique_lock lock(mutex_);
  const auto found = recordings_.find(recording);
  if (found == recordings_.end()) return;
  const std::shared_ptr<Followed> followed = found->second;
  lock.unlock();
  const std::lock_guard own_lock(followed->mutex);
  followed->tally.AddFile(std::move(file));
}

void Tracker::End(uint32_t recording) {
  std::unique_lock lock(mutex_);
  const auto ended = recordings_.extract(recording);
  lock.unlock();
  if (!ended) return;
  Followed& followed = *ended.mapped();
  const std::lock_guard own_lock(followed.mutex);
  Survive([&] {
    followed.tally.Finish();
    HandOver(followed, followed.tally.TakeDumps());
  });
}

std::vector<std::shared_ptr<Tracker::Followed>> Tracker::All() {
  const std::lock_guard lock(mutex_);
  std::vector<std::shared_ptr<Followed>> all;
  all.reserve(recordings_.size());
  for (const auto& [id, followed] : recordings_) all.push_back(followed);
  return all;
}

// Past the wait, some frames go without names.
void Tracker::Sync(Followed& followed) {
  auto promise = std::make_shared<std::promise<void>>();
  const std::future<void> named = promise->get_future();
  followed.source.when_named([promise = std::move(promise)] { promise->set_value(); });
  named.wait_for(10s);
}

void Tracker::HandOver(Followed& followed, const std::vector<ProcessDump>& dumps) const {
  for (const ProcessDump& dump : dumps) on_dump_(followed.source, dump.catalog->model(), dump);
}

void Tracker::ForEach(std::optional<int32_t> pid, const Visit& visit) {
  const auto is_wanted = [&](const auto& entry) {
    const capture::proto::Process& facts = entry.second.facts;
    return analysis::HasAgent(facts) && facts.pid() == pid.value_or(facts.pid());
  };
  for (const std::shared_ptr<Followed>& followed : All()) {
    std::unique_lock lock(followed->mutex);
    followed->tally.CatchUp();
    if (pid && std::ranges::any_of(followed->tally.running(), is_wanted)) {
      lock.unlock();
      Sync(*followed);
      lock.lock();
      followed->tally.CatchUp();
    }
    for (const auto& entry : followed->tally.running()) {
      if (is_wanted(entry)) visit(followed->source, followed->tally.model(), entry.second);
    }
  }
}

void Tracker::Poll(Followed& followed) const {
  std::unique_lock lock(followed.mutex);
  followed.tally.CatchUp();
  const std::vector<ProcessDump> dumps = followed.tally.TakeDumps();
  if (dumps.empty()) return;
  lock.unlock();
  Sync(followed);
  lock.lock();
  followed.tally.CatchUp();
  HandOver(followed, dumps);
}

// The captures matter more than what is served or pushed.
void Tracker::Survive(const std::function<void()>& work) const {
  if (const Status status = Attempt(work); !status.ok()) warn_(MessageOf(status));
}

void Tracker::Run(const std::stop_token& stop) {
  std::mutex unshared;
  std::condition_variable_any never;
  for (std::unique_lock nap(unshared);
       !never.wait_for(nap, stop, 250ms, [&] { return stop.stop_requested(); });) {
    Survive([this] {
      for (const std::shared_ptr<Followed>& followed : All()) Poll(*followed);
    });
  }
}

}  // namespace dowse::fleet
