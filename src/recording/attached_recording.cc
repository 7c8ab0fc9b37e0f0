#include "recording/attached_recording.h"

#include <absl/container/flat_hash_set.h>

#include <algorithm>
#include <utility>

#include "attach/copied_pointers.h"
#include "attach/patch_writer.h"
#include "process/facts.h"
#include "process/file_rights.h"
#include "process/threads.h"

namespace dowse::recording {
namespace {

using namespace std::chrono_literals;

// Each candidate gets a short turn, so that a difficult one does not hold up the rest.
constexpr auto kTurn = 50ms;
constexpr auto kLongestAttempt = 10s;
constexpr auto kLongestDetach = 2s;
constexpr auto kTick = 250ms;
constexpr int kRestPerScan = 500;  // Holds the search for new processes to 0.2% of a core.
constexpr uint64_t kEagerScans = 8;
constexpr size_t kMostRefusals = 20;

auto Now() { return std::chrono::steady_clock::now(); }

std::string Named(pid_t pid) {
  const std::string name = process::NameOf(pid, pid);
  return name.empty() ? fmt::format("pid {}", pid) : fmt::format("{} (pid {})", name, pid);
}

std::chrono::nanoseconds OwnThreadTime() {
  timespec time{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
  return std::chrono::seconds(time.tv_sec) + std::chrono::nanoseconds(time.tv_nsec);
}

}  // namespace

Result<std::unique_ptr<AttachedRecording>> AttachedRecording::SetUp(Plan plan,
                                                                    attach::Requester requester) {
  auto payload = attach::ReadPayload();
  DOWSE_TRY(payload.status());
  auto recording = Recording::SetUp(std::move(plan), requester);
  DOWSE_TRY(recording.status());
  (*recording)->collector().DescribeTargets((*recording)->plan().rule.Describe());
  return std::make_unique<AttachedRecording>(*std::move(recording), requester, *std::move(payload));
}

AttachedRecording::AttachedRecording(std::unique_ptr<Recording> recording,
                                     attach::Requester requester, attach::Payload payload)
    : requester_(requester), payload_(std::move(payload)), recording_(std::move(recording)) {}

void AttachedRecording::Start(Notices notices) {
  notices_ = std::move(notices);
  thread_ = std::jthread([this] {
    if (const Status status = Attempt([this] { Run(); }); !status.ok())
      notices_.on_warning(MessageOf(status));
    collector().Finish(capture::proto::ENDING_DETACHED);
    notices_.on_ended();
  });
}

void AttachedRecording::Stop() {
  const std::lock_guard lock(mutex_);
  is_stopping_ = true;
  stop_asked_.notify_all();
}

bool AttachedRecording::SleepUntil(Time time) {
  std::unique_lock lock(mutex_);
  return !stop_asked_.wait_until(lock, std::min(time, end_), [this] { return is_stopping_; }) &&
         Now() < end_;
}

std::optional<wire::AttachRequest> AttachedRecording::RequestFor(pid_t pid) {
  if (!plan().rule.watches() || !process::BelongsTo(pid, requester_) || !plan().rule.Matches(pid))
    return std::nullopt;
  wire::AttachRequest request{.config = collector().config()};
  request.config.collector_uid = process::UidAsSeenBy(pid, geteuid());
  const std::lock_guard lock(mutex_);
  return is_stopping_ ? std::nullopt : std::optional(request);
}

void AttachedRecording::Run() {
  const Status started = TakeRunning();
  notices_.on_started(started, std::exchange(refusals_, {}));
  if (started.ok()) Watch();
  Stop();
  Detach(collector().Stop(capture::proto::ENDING_DETACHED));
}

Status AttachedRecording::TakeRunning() {
  if (plan().rule.watches() || plan().keeps_refusals) DOWSE_TRY(EnsureCollecting());
  Scan(/*is_first=*/true);
  while (!candidates_.empty() && SleepUntil(Now())) TryCandidates();
  DOWSE_TRY(failure_);
  if (is_collecting_ && !collector().AwaitWritten()) {
    const std::lock_guard lock(mutex_);
    return absl::IsResourceExhausted(collector_failure_) ? Status() : collector_failure_;
  }
  if (is_collecting_) return {};
  if (refusals_.empty() && !candidates_.empty())
    return Error("stopped before any process was attached");
  if (refusals_.empty())
    return Error("no running process matches {}; add --later to wait for one",
                 plan().rule.Describe());
  Status last = Error("{}", refusals_.back());
  refusals_.pop_back();
  return last;
}

void AttachedRecording::Watch() {
  // A process that forks and exits leaves a moment in which its child has not yet said hello.
  int empty_ticks = 0;
  for (Time next = Now() + kTick; empty_ticks < 2 && SleepUntil(next);) {
    next = Now() + kTick;
    if (!plan().rule.watches()) {
      const collector::Progress progress = collector().progress();
      empty_ticks = progress.pids.empty() && progress.attached >= attached_ ? empty_ticks + 1 : 0;
      continue;
    }
    const auto before = OwnThreadTime();
    Scan(/*is_first=*/false);
    if (candidates_.empty())
      next = std::max(next, Now() + kRestPerScan * (OwnThreadTime() - before));
    TryCandidates();
    for (const std::string& refusal : std::exchange(refusals_, {})) notices_.on_warning(refusal);
  }
}

void AttachedRecording::Scan(bool is_first) {
  const Rule& rule = plan().rule;
  std::vector<pid_t> wanted = is_first && rule.takes_running ? rule.pids : std::vector<pid_t>();
  const std::vector<pid_t> recorded_pids = collector().progress().pids;
  const absl::flat_hash_set<pid_t> recorded(recorded_pids.begin(), recorded_pids.end());
  const auto known = std::exchange(seen_, {});
  for (const pid_t pid : rule.has_patterns() ? process::AllProcesses() : std::vector<pid_t>()) {
    const auto found = known.find(pid);
    Seen& seen = seen_[pid] = found != known.end() ? found->second : Seen{};
    if (recorded.contains(pid)) seen = {};
    // A process that is going to exec mostly does so at once.
    const bool is_due = ++seen.scans <= kEagerScans || (seen.scans + pid) % kEagerScans == 0;
    if (!is_due || recorded.contains(pid) || candidates_.contains(pid) || !rule.Matches(pid) ||
        !process::BelongsTo(pid, requester_))
      continue;
    if (seen.was_taken && !attach::HasRings(pid)) seen = {};
    const std::string identity = process::ImageIdentityOf(pid);
    if (std::exchange(seen.tried_as, identity) == identity) continue;
    if (!is_first || (rule.takes_running &&
                      process::StatusFile(pid).anonymous_bytes() >= rule.least_anonymous_bytes))
      wanted.push_back(pid);
  }
  for (const pid_t pid : wanted) {
    auto target = attach::OpenTarget(pid, requester_);
    if (target.ok() && is_first &&
        process::StatusFile(pid).anonymous_bytes() < rule.least_anonymous_bytes)
      target = Error("it holds less memory than min_anonymous_memory_kb");
    if (target.ok()) {
      candidates_.try_emplace(pid, Candidate{*std::move(target), Now() + kLongestAttempt});
    } else {
      GiveUp(pid, target.status());
    }
  }
}

attach::Attacher AttachedRecording::MakeAttacher() {
  return {payload_, plan().may_ptrace, [this](UniqueFd socket, ino_t network) {
            collector().ListenAlso(std::move(socket), network);
          }};
}

attach::ProcessPatches AttachedRecording::PlanPatches(pid_t pid) {
  if (!plan().may_ptrace) return {};
  const process::ScopedFileRights rights(requester_ ? process::FileRights::OfUser(*requester_)
                                                    : process::FileRights::OfThisThread());
  return {process::LiveThreadOf(pid), planner_};
}

void AttachedRecording::TryCandidates() {
  attach::Attacher attacher = MakeAttacher();
  for (auto entry = candidates_.begin(); entry != candidates_.end() && SleepUntil(Now());) {
    auto& [pid, candidate] = *entry;
    const std::string image = process::ImageIdentityOf(pid);
    if (std::exchange(candidate.image, image) != image) {
      candidate.patches = PlanPatches(pid);
      if (plan().may_ptrace && !plan().options.ignores_heap)
        attach::LookForCopiedPointers(pid, candidate.patches);
    }
    const Result<uint64_t> pending =
        attacher.Send(candidate.target, {.config = collector().config()}, candidate.patches, kTurn);
    const Status& status = pending.status();
    if (absl::IsUnavailable(status) && Now() < candidate.last_chance) {
      ++entry;
      continue;
    }
    if (status.ok()) {
      ++attached_;
      failure_.Update(EnsureCollecting());
      // The capture tells of a failure.
      if (*pending != 0)
        attach::WritePatches(candidate.target, *pending, collector().config().secret).IgnoreError();
    } else {
      seen_[pid].was_taken = absl::IsAlreadyExists(status);
      GiveUp(pid, status);
    }
    entry = candidates_.erase(entry);
  }
}

void AttachedRecording::GiveUp(pid_t pid, const Status& why) {
  const bool was_named = std::ranges::count(plan().rule.pids, pid) != 0;
  if (absl::IsNotFound(why) && !was_named) return;
  // The capture must not tell of a process that the requester may not see.
  const bool is_visible = !absl::IsNotFound(why) && process::BelongsTo(pid, requester_);
  if (refusals_.size() < kMostRefusals)
    refusals_.push_back(fmt::format("cannot attach to {}: {}",
                                    is_visible ? Named(pid) : fmt::format("pid {}", pid),
                                    MessageOf(why)));
  if (is_visible) collector().NoteSkipped(pid, process::CommandOf(pid), why);
}

Status AttachedRecording::EnsureCollecting() {
  if (is_collecting_) return {};
  const auto on_failure = [this](const Status& failure) {
    {
      const std::lock_guard lock(mutex_);
      collector_failure_ = failure;
    }
    notices_.on_warning(MessageOf(failure) + ". The recording has stopped");
    Stop();
  };
  const Status status = recording_->Begin({notices_.open_file, on_failure});
  if (!status.ok()) Stop();
  DOWSE_TRY(status);
  is_collecting_ = true;
  if (plan().duration_ns) end_ = Now() + std::chrono::nanoseconds(*plan().duration_ns);
  return {};
}

void AttachedRecording::Detach(std::vector<collector::Survivor> survivors) {
  attach::Attacher attacher = MakeAttacher();
  const wire::AttachRequest request{.verb = wire::Verb::kDetach, .config = collector().config()};
  std::vector<attach::Target> targets;
  targets.reserve(survivors.size());
  for (collector::Survivor& survivor : survivors)
    targets.push_back({survivor.pid, std::move(survivor.pidfd), requester_});
  for (const Time last_chance = Now() + kLongestDetach; !targets.empty();) {
    std::erase_if(targets, [&](const attach::Target& target) {
      attach::ProcessPatches patches = PlanPatches(target.pid);
      const Status status = attacher.Send(target, request, patches, kTurn).status();
      if (absl::IsUnavailable(status) && Now() < last_chance) return false;
      const bool is_ending =
          process::StatusFile(process::LiveThreadOf(target.pid)).Words("VmSize").empty();
      if (!status.ok() && !absl::IsNotFound(status) && !absl::IsAlreadyExists(status) && !is_ending)
        notices_.on_warning(fmt::format(
            "{} is no longer recorded, but keeps the hooks until it has allocated some more: {}",
            Named(target.pid), MessageOf(status)));
      return true;
    });
  }
}

}  // namespace dowse::recording
