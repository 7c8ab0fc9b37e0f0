#include "collector/collector.h"

#include <sys/epoll.h>

#include <algorithm>
#include <chrono>
#include <cstdlib>

namespace dowse::collector {
namespace {

namespace proto = capture::proto;

constexpr uint64_t kFlushNanoseconds = 200'000'000;
constexpr uint64_t kAcknowledgeNanoseconds = 2'900'000'000;
constexpr uint64_t kIdleFlushNanoseconds = 900'000'000;

uint64_t RandomWord() {
  uint64_t word = 0;
  arc4random_buf(&word, sizeof word);
  return word;
}

std::vector<capture::ProcessId> ExitedProcesses(int epoll) {
  std::vector<epoll_event> events(64);
  int count = 0;
  while (
      std::cmp_equal(count = epoll_wait(epoll, events.data(), static_cast<int>(events.size()), 0),
                     events.size())) {
    events.resize(events.size() * 4);
  }
  std::vector<capture::ProcessId> exited;
  for (int i = 0; i < count; ++i) {
    if (events[i].data.u64 != 0)
      exited.push_back(static_cast<capture::ProcessId>(events[i].data.u64));
  }
  return exited;
}

}  // namespace

Result<std::unique_ptr<Collector>> Collector::Create(const Options& options) {
  UniqueFd epoll(epoll_create1(EPOLL_CLOEXEC));
  if (!epoll.valid()) return SystemError("cannot start the collector");
  auto collector = std::make_unique<Collector>(options, std::move(epoll));
  auto listener = Listener::Open(collector->config_, collector->epoll_.get());
  DOWSE_TRY(listener.status());
  collector->listener_ = *std::move(listener);
  return collector;
}

Collector::Collector(const Options& options, UniqueFd epoll)
    : epoll_(std::move(epoll)), ledger_(Clock::BestKind(), options) {
  config_ = {.ring_bytes = options.ring_bytes,
             .socket_id = RandomWord(),
             .secret = RandomWord(),
             .seed = options.seed,
             .ticks_per_microsecond = ledger_.clock.ticks_per_microsecond(),
             .collector_uid = geteuid(),
             .interval = wire::IntervalOf(options.interval.value_or(0)),
             .auto_interval = static_cast<uint8_t>(!options.interval),
             .when_full = options.when_full,
             .clock = ledger_.clock.kind(),
             .ignores_heap = options.ignores_heap,
             .leaf_only = options.leaf_only,
             .chooses_threads = !options.threads.empty(),
             .cpu_period_ns = options.cpu_period_ns};
  roster_.emplace(ledger_, options.ring_bytes, epoll_.get());
  start_.set_dowse_version(DOWSE_VERSION);
  start_.set_unix_time_ns(
      std::chrono::nanoseconds(std::chrono::system_clock::now().time_since_epoch()).count());
  start_.set_auto_interval(!options.interval);
  start_.set_interval(wire::IntervalBytes(config_.interval));
  start_.set_ring_bytes(options.ring_bytes);
  start_.set_ignores_heap(options.ignores_heap);
  start_.set_cpu_period_ns(options.cpu_period_ns);
  start_.set_wall_period_ns(options.wall_period_ns);
  start_.mutable_chosen_threads()->Assign(options.threads.begin(), options.threads.end());
  start_.set_monotonic_ns(ledger_.clock.monotonic_start());
  start_.set_waits_when_full(options.when_full == wire::WhenFull::kWait);
}

Collector::~Collector() { Finish(proto::ENDING_DETACHED); }

void Collector::Expect(pid_t pid, const std::vector<std::string>& command,
                       wire::Obstacle obstacle) {
  start_.mutable_command()->Assign(command.begin(), command.end());
  roster_->Expect(pid, command, obstacle);
  unacknowledged_pid_ = pid;
}

void Collector::Start(int output, Notices notices) {
  notices_ = std::move(notices);
  const auto hang_up = [this] {
    listener_.reset();
    roster_.reset();
  };
  const Status started = Attempt([&] {
    writer_.emplace(output, notices_.on_failure);
    namer_.emplace(*writer_);
    waker_.emplace(epoll_.get());
    thread_ = std::jthread([this, hang_up] {
      writer_->Fail(Attempt([this] { Run(); }));
      hang_up();
    });
  });
  if (started.ok()) return;
  hang_up();
  notices_.on_failure(started);
}

void Collector::NoteReaped(pid_t pid, int wait_status) {
  const std::lock_guard lock(mutex_);
  reaped_.emplace_back(pid, wait_status);
}

void Collector::Finish(proto::Ending ending) {
  if (!thread_.joinable()) return;
  final_ending_ = ending;
  is_finishing_ = true;
  waker_->Nudge();
  thread_.join();
  waker_.reset();
  namer_.reset();
  writer_.reset();
}

void Collector::Run() {
  Write(capture::ChunkKind::kStart, start_);
  Flush();
  while (!writer_->has_failed()) {
    waker_->Arm(roster_->feeds());
    if (is_finishing_) break;
    const uint64_t rules_before = ledger_.rules_published;
    const bool is_drained = RunRound();
    const uint64_t now_ns = ledger_.books.now_ns();
    if (now_ns >= kAcknowledgeNanoseconds && unacknowledged_pid_ != 0) {
      if (const auto obstacle = roster_->WhyNoAgentIn(std::exchange(unacknowledged_pid_, 0)))
        notices_.on_silence(*obstacle);
    }
    if (now_ns >= next_wall_ns_) SampleWall();
    if (now_ns - flushed_ns_ >= kFlushNanoseconds) Flush();
    // A program that has just met new code is about to meet more.
    if (!is_drained || (ledger_.rules_published != rules_before && Waker::Linger(roster_->feeds())))
      continue;
    waker_->Sleep(roster_->feeds(), next_wall_ns_ - std::min(next_wall_ns_, ledger_.clock.Now()));
  }
  if (!writer_->has_failed()) {
    // The second round books the end of whatever the first found to have exited.
    RunRound();
    roster_->ConfirmExecs(/*all=*/true);
    RunRound();
    roster_->Abandon(final_ending_);
    Flush();
    proto::End end;
    end.set_time_ns(ledger_.books.now_ns());
    if (wall_looks_ != 0) end.set_mean_wall_period_ns(ledger_.books.now_ns() / wall_looks_);
    end.set_refused_processes(listener_->refused() + roster_->refused());
    Write(capture::ChunkKind::kEnd, end);
  }
}

// Each step sees all that came before the one above it, so a process's last greeting is always
// handled before its exit.
bool Collector::RunRound() {
  ledger_.clock.Refine();
  const uint64_t horizon = ledger_.clock.Ticks();
  const auto reaped = [this] {
    const std::lock_guard lock(mutex_);
    return std::exchange(reaped_, {});
  }();
  const std::vector<capture::ProcessId> exited = ExitedProcesses(epoll_.get());
  for (Arrival& arrival : listener_->Receive()) roster_->Admit(std::move(arrival));
  roster_->ConfirmExecs(/*all=*/false);
  for (const capture::ProcessId process : exited) roster_->NoteExit(process);
  for (const auto& [pid, status] : reaped) roster_->NoteReaped(pid, status);

  const bool is_drained = bookkeeper_.RunRound(roster_->feeds(), horizon);
  roster_->RetireEnded();
  return is_drained;
}

void Collector::SampleWall() {
  constexpr uint64_t kRestPerWork = 4;  // Thousands of threads must not take a whole core.
  const uint64_t period_ns = ledger_.options.wall_period_ns;
  const uint64_t start_ns = ledger_.clock.Now();
  for (Feed* feed : roster_->feeds()) feed->SampleWall();
  ++wall_looks_;
  // An uneven beat cannot fall into step with the program's.
  next_wall_ns_ = start_ns + std::max(period_ns / 2 + RandomWord() % period_ns,
                                      (1 + kRestPerWork) * (ledger_.clock.Now() - start_ns));
}

void Collector::Flush() {
  proto::Update& update = ledger_.update;
  roster_->Flush();
  ledger_.books.Flush();
  flushed_ns_ = ledger_.books.now_ns();
  proto::Update idle;
  idle.set_time_ns(update.time_ns());
  if (ledger_.names.empty() && update.ByteSizeLong() == idle.ByteSizeLong() &&
      flushed_ns_ - written_ns_ < kIdleFlushNanoseconds)
    return;
  written_ns_ = flushed_ns_;
  Write(capture::ChunkKind::kUpdate, update);
  if (!ledger_.names.empty()) writer_->Write(ledger_.names.Take());
  namer_->Add(update, ledger_.binaries);
  ledger_.binaries.CloseUnused();
  update = {};
}

void Collector::Write(capture::ChunkKind kind, const google::protobuf::MessageLite& message) {
  writer_->Write({kind, message.SerializeAsString()});
}

}  // namespace dowse::collector
