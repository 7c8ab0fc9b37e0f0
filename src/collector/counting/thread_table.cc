#include "collector/counting/thread_table.h"

#include <algorithm>
#include <utility>

namespace dowse::collector {

std::shared_ptr<Thread> ThreadTable::Introduce(int32_t tid, std::string_view name,
                                               bool is_second_ring) {
  const auto known = threads_.find(tid);
  if (known != threads_.end() && known->second->is_introduced && !is_second_ring)
    threads_.erase(known);
  std::shared_ptr<Thread> thread = Find(tid, name);
  thread->is_introduced = true;
  return thread;
}

std::shared_ptr<Thread> ThreadTable::Find(int32_t tid, std::string_view name) {
  constexpr int32_t kLaterThreads = -1;
  if (all_.size() >= kMaxThreadsPerProcess && !threads_.contains(tid)) {
    tid = kLaterThreads;
    name = "[later threads]";
  }
  std::shared_ptr<Thread>& thread = threads_[tid];
  if (thread == nullptr) {
    thread = std::make_shared<Thread>(Thread{{rows_.NewId()}, std::max(tid, 0)});
    Name(*all_.emplace_back(thread), name);
  }
  return thread;
}

void ThreadTable::Rename(int32_t tid, std::string_view name) {
  const auto known = threads_.find(tid);
  if (known != threads_.end() && known->second->name != name) Name(*known->second, name);
}

void ThreadTable::Name(Thread& thread, std::string_view name) {
  constexpr size_t kKernelNameBytes = 15;
  thread.name = name;
  thread.is_chosen =
      chosen_.empty() || std::ranges::any_of(chosen_, [&](const std::string& wanted) {
        return wanted.substr(0, kKernelNameBytes) == name || wanted == std::to_string(thread.tid);
      });
  AddRow(thread);
}

void ThreadTable::BeginCarryOver(Renumbering& renumbering) {
  for (std::shared_ptr<Thread>& shared : std::exchange(all_, {})) {
    Thread& thread = *shared;
    const auto listed = threads_.find(thread.tid);
    const bool is_listed = listed != threads_.end() && listed->second == shared;
    const bool is_pointed_to = shared.use_count() > (is_listed ? 2 : 1);
    const capture::ThreadId id = thread.owner.thread;
    earlier_[id] = {std::move(shared)};
    if (!is_pointed_to) {
      thread = {{id}, thread.tid, thread.name, thread.is_chosen, thread.is_introduced};
      continue;
    }
    Keep(id);
    thread.owner.labels = renumbering.Keep(thread.owner.labels);
    thread.labels_when_asked = renumbering.Keep(thread.labels_when_asked);
    for (capture::LabelSetId& labels : thread.label_sets) labels = renumbering.Keep(labels);
    thread.last_stack = renumbering.Keep(thread.last_stack);
  }
}

capture::ThreadId ThreadTable::Keep(capture::ThreadId id) {
  auto& [thread, is_kept] = earlier_.at(id);
  if (!std::exchange(is_kept, true)) {
    thread->owner.thread = rows_.NewId();
    AddRow(*all_.emplace_back(thread));
  }
  return thread->owner.thread;
}

void ThreadTable::EndCarryOver() {
  earlier_ = decltype(earlier_)();
  absl::erase_if(threads_, [](const auto& entry) { return entry.second.use_count() == 1; });
  threads_.rehash(0);
}

void ThreadTable::AddRow(const Thread& thread) {
  rows_.Add(thread.owner.thread, process_, thread.tid, thread.name, aggregator_.now_ns());
}

}  // namespace dowse::collector
