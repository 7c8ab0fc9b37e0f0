#include "collector/processes/process_table.h"

#include <sys/epoll.h>
#include <sys/wait.h>

#include <algorithm>
#include <utility>

#include "process/facts.h"
#include "process/pidfd.h"
#include "process/threads.h"

namespace dowse::collector {
namespace {

namespace proto = capture::proto;
using capture::ProcessId;
using wire::HelloKind;

// An exec that fails says so at once.
constexpr uint64_t kExecNanoseconds = 500'000'000;

static_assert(IndexOf(wire::Obstacle::kLast) == proto::OBSTACLE_ATTACHED_PARENT);

template <typename Map, typename Key>
ProcessId Lookup(const Map& map, Key key) {
  const auto found = map.find(key);
  return found != map.end() ? found->second : ProcessId{};
}

// Whether the entry stands for the very program that now says hello. A set-user-id bit is not
// always honoured.
bool WasOnlyPresumedUnseen(const proto::Process& facts, const Arrival& arrival) {
  if (arrival.hello.kind == HelloKind::kAttached)
    return facts.obstacle() >= proto::OBSTACLE_ATTACHED_PARENT;
  return arrival.hello.kind == HelloKind::kNewImage &&
         (facts.obstacle() == proto::OBSTACLE_NO_AGENT ||
          (facts.obstacle() == proto::OBSTACLE_SETUID &&
           std::ranges::equal(facts.command(), arrival.command)));
}

}  // namespace

void ProcessTable::Expect(pid_t pid, std::vector<std::string> command, wire::Obstacle obstacle) {
  Enter({.hello = {.obstacle = obstacle, .time = clock_.Ticks()},
         .pid = pid,
         .command = std::move(command),
         .pidfd = process::OpenPidfd(pid)});
}

void ProcessTable::Skip(pid_t pid, std::vector<std::string> command, const Status& why) {
  const uint32_t before = last_id_;
  if (!members_.contains(Lookup(latest_by_pid_, pid)))
    Expect(pid, std::move(command), wire::Obstacle::kNone);
  if (last_id_ == before) return;
  proto::Process& facts = facts_[ProcessId{last_id_}];
  facts.set_obstacle(absl::IsAlreadyExists(why) ? proto::OBSTACLE_ALREADY_RECORDED
                                                : proto::OBSTACLE_ATTACH_FAILED);
  facts.set_attach_error(MessageOf(why));
}

ProcessId ProcessTable::FindOrExpect(pid_t pid) {
  ConfirmExec(pid);
  if (!Has(Lookup(latest_by_pid_, pid)) && options_.follows_children)
    Expect(pid, process::CommandOf(pid), wire::Obstacle::kNone);
  return Has(Lookup(latest_by_pid_, pid)) ? Lookup(latest_by_pid_, pid) : ProcessId{};
}

void ProcessTable::Admit(Arrival arrival) {
  const HelloKind kind = arrival.hello.kind;
  if (kind == HelloKind::kAttached) ++attached_;
  if (kind == HelloKind::kExecFailed) {
    announced_execs_.erase(arrival.pid);
    return;
  }
  // The spawned program may have moved on to one that said hello first.
  if (kind == HelloKind::kUnseenSpawn && Has(Lookup(latest_by_pid_, arrival.pid))) return;
  ConfirmExec(arrival.pid);
  if (kind == HelloKind::kUnseenExec) {
    const pid_t pid = arrival.pid;
    announced_execs_[pid] = std::move(arrival);
  } else {
    Enter(std::move(arrival));
  }
}

// The image that the same process ran before.
ProcessId ProcessTable::Predecessor(const Arrival& arrival) const {
  const auto member = members_.find(Lookup(latest_by_pid_, arrival.pid));
  if (member == members_.end() || member->second.is_ending ||
      arrival.hello.kind == HelloKind::kForked ||
      !process::MayBeSameProcess(member->second.pidfd.get(), arrival.pidfd.get())) {
    return {};
  }
  return member->first;
}

void ProcessTable::Enter(Arrival arrival) {
  ProcessId parent = Predecessor(arrival);
  // A hello can claim any obstacle, and must not replace a pipeline.
  if (parent != ProcessId{} && members_[parent].pipeline == nullptr &&
      WasOnlyPresumedUnseen(facts_[parent], arrival))
    return Fill(parent, std::move(arrival));
  if (parent != ProcessId{}) {
    facts_[parent].set_ending(proto::ENDING_EXEC);
    End(parent, std::min(arrival.hello.time, clock_.Ticks()));
  }
  // A new image knows only of some ancestor, so there the parent's pid is the better clue.
  if (parent == ProcessId{} && arrival.hello.kind == HelloKind::kNewImage)
    parent = Lookup(latest_by_pid_, arrival.hello.parent_pid);
  if (parent == ProcessId{}) parent = Lookup(by_key_, arrival.hello.parent_key);
  if (facts_.size() >= kMaxProcesses) {
    ++refused_;
    if (const auto view = SharedView::Map(arrival.memory.get(), options_.ring_bytes))
      view->memory().header.closed = 1;
    return;
  }
  const ProcessId process{++last_id_};
  proto::Process& facts = facts_[process];
  facts.set_id(IndexOf(process));
  facts.set_parent(IndexOf(parent));
  facts.set_pid(arrival.pid);
  facts.set_start_ns(clock_.Nanoseconds(std::min(arrival.hello.time, clock_.Ticks())));
  latest_by_pid_[arrival.pid] = process;
  Member& member = members_[process];
  member.pidfd = std::move(arrival.pidfd);
  epoll_event event{.events = EPOLLIN, .data = {.u64 = IndexOf(process)}};
  const bool is_watched = epoll_ctl(epoll_, EPOLL_CTL_ADD, member.pidfd.get(), &event) == 0;
  Fill(process, std::move(arrival));
  if (!is_watched) NoteExit(process);
}

void ProcessTable::Fill(ProcessId process, Arrival arrival) {
  const wire::Hello& hello = arrival.hello;
  proto::Process& facts = facts_[process];
  facts.mutable_command()->Assign(arrival.command.begin(), arrival.command.end());
  facts.set_obstacle(static_cast<proto::Obstacle>(hello.obstacle));
  facts.clear_attach_error();
  facts.set_was_forked(hello.kind == HelloKind::kForked);
  facts.set_was_running(hello.was_running != 0);
  if (facts.was_running())
    facts.set_held_bytes(process::StatusFile(process::LiveThreadOf(arrival.pid)).anonymous_bytes());
  changed_.push_back(process);
  auto view = SharedView::Map(arrival.memory.get(), options_.ring_bytes);
  if (view == nullptr) {
    if (hello.obstacle != wire::Obstacle::kNone) return;
    facts.set_obstacle(hello.key != 0 ? proto::OBSTACLE_COLLECTOR_LIMITS
                                      : proto::OBSTACLE_NO_AGENT);
    return;
  }
  // The pipeline comes first, so that its rings are drained while the executable is read.
  const int executable = arrival.executable.get();
  Member& member = members_[process];
  member.pipeline =
      make_pipeline_(process, arrival.pid, std::move(view), std::move(arrival.executable));
  oom_.Follow(arrival.pid, member.oom);
  if (modules_.IsGo(executable)) facts.set_obstacle(proto::OBSTACLE_GO);
  by_key_.try_emplace(hello.key, process);
}

bool ProcessTable::ConfirmExec(pid_t pid) {
  auto announced = announced_execs_.extract(pid);
  if (announced) Enter(std::move(announced.mapped()));
  return !announced.empty();
}

void ProcessTable::ConfirmExecs(bool all) {
  std::vector<pid_t> confirmed;
  for (const auto& [pid, arrival] : announced_execs_) {
    if (all || aggregator_.now_ns() > clock_.Nanoseconds(arrival.hello.time) + kExecNanoseconds) {
      confirmed.push_back(pid);
    }
  }
  for (const pid_t pid : confirmed) ConfirmExec(pid);
}

void ProcessTable::NoteExit(ProcessId process) {
  if (!members_.contains(process)) return;
  ConfirmExec(facts_[process].pid());
  const auto found = members_.find(process);
  if (found == members_.end() || found->second.is_ending) return;
  const Member& member = found->second;
  const wire::Header* header = member.pipeline != nullptr && !member.pipeline->agent().is_corrupt()
                                   ? &member.pipeline->agent().header()
                                   : nullptr;
  const uint64_t exit_time =
      header != nullptr && header->magic == wire::kHeaderMagic ? header->exit_time.load() : 0;
  if (member.pipeline != nullptr && exit_time == 0) unjudged_[process] = member.oom;
  if (const auto status = process::WaitStatusOf(member.pidfd.get(), facts_[process].pid())) {
    SetEnding(process, *status);
  } else if (exit_time != 0 && header->exit_code <= UINT8_MAX) {
    SetEnding(process, W_EXITCODE(header->exit_code & 0xffU, 0));
  } else if (facts_[process].ending() == proto::ENDING_RUNNING) {
    facts_[process].set_ending(proto::ENDING_UNKNOWN);
  }
  if (member.pipeline != nullptr) member.pipeline->ReadCpuClock();
  // Without a time from its exit hook, all we know is that it was alive in the last round.
  End(process, std::min(exit_time, clock_.Ticks()));
}

void ProcessTable::NoteReaped(pid_t pid, int wait_status) {
  ConfirmExec(pid);
  const ProcessId process = Lookup(latest_by_pid_, pid);
  if (process == ProcessId{}) return;
  // An ending that is already known may belong to an earlier process with this pid.
  const proto::Ending known = facts_[process].ending();
  if (known == proto::ENDING_RUNNING || known == proto::ENDING_UNKNOWN)
    SetEnding(process, wait_status);
}

void ProcessTable::SetEnding(ProcessId process, int wait_status) {
  const bool was_killed = WIFSIGNALED(wait_status);
  facts_[process].set_ending(was_killed ? proto::ENDING_SIGNAL : proto::ENDING_EXIT);
  facts_[process].set_ending_code(was_killed ? WTERMSIG(wait_status) : WEXITSTATUS(wait_status));
  if (was_killed && WTERMSIG(wait_status) == SIGKILL) JudgeKill(process);
  unjudged_.erase(process);
  changed_.push_back(process);
}

void ProcessTable::JudgeKill(ProcessId process) {
  proto::Process& facts = facts_[process];
  process::OomWatch::Watched watched = unjudged_[process];
  if (Has(process) && members_[process].pipeline != nullptr) watched = members_[process].oom;
  if (watched.counter == nullptr || facts.oom() != proto::OOM_UNKNOWN) return;
  const std::optional<bool> is_counted = watched.counter->ClaimKill(watched.since);
  if (is_counted) facts.set_oom(*is_counted ? proto::OOM_COUNTED : proto::OOM_NOT_COUNTED);
  if (is_counted.value_or(false)) facts.set_memory_limit(watched.counter->MemoryLimit());
}

std::vector<ProcessId> ProcessTable::WatchMemory(bool all) {
  oom_.Poll();
  std::vector<ProcessId> due;
  for (auto& [process, member] : members_) {
    if (member.pipeline == nullptr) continue;
    if (all || member.pipeline->is_due_for_last_look()) {
      due.push_back(process);
    } else if (member.pipeline->WatchMemory(survey_turns_)) {
      oom_.Follow(member.pipeline->pid(), member.oom);
    }
  }
  return due;
}

void ProcessTable::End(ProcessId process, uint64_t time) {
  Member& member = members_[process];
  member.is_ending = true;
  epoll_ctl(epoll_, EPOLL_CTL_DEL, member.pidfd.get(), nullptr);
  if (member.pipeline != nullptr) member.pipeline->EndAt(time);
}

void ProcessTable::RetireEnded() {
  for (auto entry = members_.begin(); entry != members_.end();) {
    const auto& [process, member] = *entry;
    if (member.pipeline != nullptr ? !member.pipeline->has_ended() : !member.is_ending) {
      ++entry;
      continue;
    }
    facts_[process].set_end_ns(std::max(aggregator_.now_ns(), facts_[process].start_ns()));
    if (member.pipeline != nullptr) {
      member.pipeline->Describe(facts_[process]);
      retired_allocated_bytes_ += member.pipeline->malloc_heap().allocated_bytes;
      retired_heap_samples_ += member.pipeline->malloc_heap().samples;
    }
    changed_.push_back(process);
    entry = members_.erase(entry);
  }
}

void ProcessTable::Abandon(proto::Ending ending) {
  EndFile();
  for (const auto& [process, member] : members_) {
    const bool was_left_alone = options_.is_attaching && member.pipeline == nullptr;
    if (facts_[process].ending() == proto::ENDING_RUNNING && !was_left_alone)
      facts_[process].set_ending(ending);
    changed_.push_back(process);
  }
}

void ProcessTable::EndFile() {
  for (Pipeline* pipeline : pipelines()) pipeline->EndFile();
}

void ProcessTable::CarryOver(Renumbering& renumbering) {
  for (const auto& [process, member] : members_) {
    changed_.push_back(process);
    if (member.pipeline != nullptr) member.pipeline->CarryOver(renumbering);
  }
}

void ProcessTable::Flush(proto::Update& update) {
  for (const auto& [process, member] : members_) {
    if (member.pipeline == nullptr) continue;
    member.pipeline->Flush();
    const std::string before = facts_[process].SerializeAsString();
    member.pipeline->Describe(facts_[process]);
    if (facts_[process].SerializeAsString() != before) changed_.push_back(process);
  }
  std::ranges::sort(changed_);
  changed_.erase(std::unique(changed_.begin(), changed_.end()), changed_.end());
  for (const ProcessId process : std::exchange(changed_, {})) {
    *update.add_processes() = facts_[process];
    // A launcher may yet learn how it ended.
    if (options_.is_attaching && !members_.contains(process)) Forget(process);
  }
}

void ProcessTable::Forget(ProcessId process) {
  const pid_t pid = facts_[process].pid();
  if (Lookup(latest_by_pid_, pid) == process) latest_by_pid_.erase(pid);
  facts_.erase(process);
  unjudged_.erase(process);
  if (by_key_.size() > 2 * facts_.size())
    absl::erase_if(by_key_, [this](const auto& entry) { return !facts_.contains(entry.second); });
}

std::vector<pid_t> ProcessTable::RecordedPids() const {
  std::vector<pid_t> pids;
  for (const auto& [process, member] : members_) {
    if (member.pipeline != nullptr && !member.is_ending) pids.push_back(member.pipeline->pid());
  }
  return pids;
}

std::vector<Survivor> ProcessTable::TakeSurvivors() {
  std::vector<Survivor> survivors;
  for (auto& [process, member] : members_) {
    if (member.pipeline != nullptr && !member.is_ending)
      survivors.push_back({member.pipeline->pid(), std::move(member.pidfd)});
  }
  return survivors;
}

double ProcessTable::allocated_bytes() const {
  double bytes = retired_allocated_bytes_;
  for (Pipeline* pipeline : pipelines()) bytes += pipeline->malloc_heap().allocated_bytes;
  return bytes;
}

uint64_t ProcessTable::heap_samples() const {
  uint64_t samples = retired_heap_samples_;
  for (Pipeline* pipeline : pipelines()) samples += pipeline->malloc_heap().samples;
  return samples;
}

std::optional<proto::Obstacle> ProcessTable::WhyNoAgentIn(pid_t pid) const {
  const auto member = members_.find(Lookup(latest_by_pid_, pid));
  if (member == members_.end() || member->second.pipeline != nullptr) return std::nullopt;
  return facts_.at(member->first).obstacle();
}

std::vector<Pipeline*> ProcessTable::pipelines() const {
  std::vector<Pipeline*> pipelines;
  for (const auto& [process, member] : members_) {
    if (member.pipeline != nullptr) pipelines.push_back(member.pipeline.get());
  }
  return pipelines;
}

std::vector<const AgentChannel*> ProcessTable::agents() const {
  std::vector<const AgentChannel*> agents;
  for (const auto& [process, member] : members_) {
    if (member.pipeline != nullptr) agents.push_back(&member.pipeline->agent());
  }
  return agents;
}

}  // namespace dowse::collector
