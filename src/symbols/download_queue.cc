#include "symbols/download_queue.h"

#include <chrono>
#include <condition_variable>
#include <deque>
#include <mutex>
#include <thread>
#include <utility>

#include "base/status.h"
#include "symbols/debuginfod.h"

namespace dowse::symbols {
namespace {

constexpr int kMostDownloads = 4;

// The threads are detached, because nothing can interrupt the lookup of a server's name.
struct DownloadThreads {
  std::mutex mutex;  // Also guards every queue.
  std::condition_variable has_ended;
  int count = 0;
};

DownloadThreads& TheThreads() {
  static auto& threads = *new DownloadThreads;
  return threads;
}

}  // namespace

struct DownloadQueue::State {
  OnDone on_done;  // Empty once the queue is destroyed.
  std::deque<std::string> waiting;
  int running = 0;
  bool is_unanswered = false;
};

DownloadQueue::DownloadQueue(OnDone on_done) : state_(std::make_shared<State>()) {
  state_->on_done = std::move(on_done);
}

DownloadQueue::~DownloadQueue() {
  const std::lock_guard lock(TheThreads().mutex);
  state_->on_done = nullptr;
  state_->waiting.clear();
}

void DownloadQueue::Add(std::string build_id) {
  const std::lock_guard lock(TheThreads().mutex);
  state_->waiting.push_back(std::move(build_id));
  StartNextLocked(state_);
}

// One question at a time, so that a silent server gets only one. Answers arrive side by side.
void DownloadQueue::StartNextLocked(const std::shared_ptr<State>& state) {
  while (!state->waiting.empty() && !state->is_unanswered && state->running < kMostDownloads) {
    const std::string build_id = std::move(state->waiting.front());
    state->waiting.pop_front();
    if (MayAskServers() && Attempt([&] { std::thread(Fetch, state, build_id).detach(); }).ok()) {
      state->is_unanswered = true;
      ++state->running;
      ++TheThreads().count;
    } else {
      state->on_done(build_id, /*is_cached=*/false);
    }
  }
}

void DownloadQueue::Fetch(const std::shared_ptr<State>& state, const std::string& build_id) {
  bool is_answered = false;
  const auto note_answer_locked = [&] {
    if (!std::exchange(is_answered, true)) state->is_unanswered = false;
    StartNextLocked(state);
  };
  const auto go_on = [&](bool is_arriving) {
    const std::lock_guard lock(TheThreads().mutex);
    if (is_arriving) note_answer_locked();
    return state->on_done != nullptr;
  };
  bool is_cached = false;
  Attempt([&] { is_cached = Download(build_id, go_on); }).IgnoreError();

  const std::lock_guard lock(TheThreads().mutex);
  --state->running;
  Attempt([&] {
    if (state->on_done) state->on_done(build_id, is_cached);
    note_answer_locked();
  }).IgnoreError();
  --TheThreads().count;
  TheThreads().has_ended.notify_all();
}

bool DownloadQueue::AwaitCancelled() {
  constexpr std::chrono::milliseconds kLongestWait{1500};
  std::unique_lock lock(TheThreads().mutex);
  return TheThreads().has_ended.wait_for(lock, kLongestWait,
                                         [] { return TheThreads().count == 0; });
}

}  // namespace dowse::symbols
