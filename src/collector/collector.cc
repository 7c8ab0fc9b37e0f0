#include "collector/collector.h"

#include <sys/epoll.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <future>

#include "collector/common/settings.h"
#include "process/threads.h"

namespace dowse::collector {
namespace {

namespace proto = capture::proto;

constexpr uint64_t kFlushNanoseconds = 200'000'000;
constexpr uint64_t kSlackNanoseconds = 1'000'000;  // A sleep may end a little early by our clock.
constexpr uint64_t kAcknowledgeNanoseconds = 2'900'000'000;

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
  auto listener = Listener::Open(collector->config_, options, collector->epoll_.get());
  DOWSE_TRY(listener.status());
  collector->listener_ = *std::move(listener);
  return collector;
}

Collector::Collector(const Options& options, UniqueFd epoll)
    : epoll_(std::move(epoll)),
      ledger_(Clock::BestKind(), options),
      config_(ConfigFor(options, ledger_.clock)),
      start_(StartFor(options, ledger_.clock)) {
  processes_.emplace(ledger_, options.ring_bytes, epoll_.get());
}

Collector::~Collector() { Finish(proto::ENDING_DETACHED); }

void Collector::Expect(pid_t pid, const std::vector<std::string>& command,
                       wire::Obstacle obstacle) {
  start_.mutable_command()->Assign(command.begin(), command.end());
  processes_->Expect(pid, command, obstacle);
  unacknowledged_pid_ = pid;
}

Result<UniqueFd> Collector::ServeSysprof() {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0)
    return SystemError("cannot make a socket for --sysprof");
  sysprof_ = std::make_unique<SysprofServer>(ledger_, UniqueFd(ends[0]), epoll_.get());
  return UniqueFd(ends[1]);
}

void Collector::Start(UniqueFd file, Notices notices) {
  notices_ = std::move(notices);
  const auto hang_up = [this] {
    ledger_.drainer.Stop();
    costs_.reset();
    survivors_ = processes_->TakeSurvivors();
    listener_.reset();
    sysprof_.reset();
    processes_.reset();
    wanted_names_.clear();
    wanted_dumps_.clear();
    wanted_flushes_.clear();
    const std::lock_guard lock(mutex_);
    has_stopped_ = true;
    tasks_.clear();
  };
  const Status started = Attempt([&] {
    scribe_.emplace(
        ledger_, start_, std::move(file),
        CaptureWriter::Notices{notices_.on_failure,
                               ledger_.options.part_ns != 0 ? notices_.open_next_file : nullptr,
                               std::bind_front(&Collector::Warn, this)});
    costs_.emplace(ledger_, *processes_, *scribe_,
                   CostControl::Host{std::bind_front(&Collector::Rotate, this),
                                     std::bind_front(&Collector::Warn, this)});
    guardrails_.emplace(ledger_.options.guardrails, warn_ ? "the recording" : "dowse",
                        std::chrono::steady_clock::now(),
                        warn_ ? 0 : process::CpuNanosecondsOf(getpid()).value_or(0));
    ledger_.drainer.Start();
    const std::lock_guard lock(mutex_);
    waker_.emplace(epoll_.get());
    thread_ = std::jthread([this, hang_up] {
      scribe_->writer().Fail(Attempt([this] { Run(); }));
      hang_up();
    });
  });
  if (started.ok()) return;
  hang_up();
  notices_.on_failure(started);
}

void Collector::Post(std::function<void()> task) {
  const std::lock_guard lock(mutex_);
  if (has_stopped_) return;
  tasks_.push_back(std::move(task));
  if (waker_) waker_->Nudge();
}

void Collector::NoteReaped(pid_t pid, int wait_status) {
  const std::lock_guard lock(mutex_);
  reaped_.emplace_back(pid, wait_status);
}

void Collector::NoteSkipped(pid_t pid, std::vector<std::string> command, Status why) {
  Post([this, pid, command = std::move(command), why = std::move(why)] {
    processes_->Skip(pid, command, why);
  });
}

void Collector::ListenAlso(UniqueFd socket, ino_t network) {
  Post([this, socket = std::make_shared<UniqueFd>(std::move(socket)), network] {
    listener_->Add(std::move(*socket), network);
  });
}

void Collector::ApplyRemedy(Remedy remedy) {
  Post([this, remedy = std::move(remedy)] { Apply(remedy); });
}

void Collector::Dump(std::string name, OnDump on_taken) {
  Post([this, dump = WantedDump{std::move(name), std::move(on_taken)}] {
    wanted_dumps_.push_back(dump);
  });
}

void Collector::WhenNamed(std::function<void(uint64_t)> then) {
  Post([this, then = std::move(then)] { wanted_names_.push_back(then); });
}

bool Collector::AwaitWritten() {
  auto promise = std::make_shared<std::promise<void>>();
  std::future<void> written = promise->get_future();
  Post([this, promise = std::move(promise)] {
    wanted_flushes_.emplace_back([promise] { promise->set_value(); });
  });
  return Attempt([&] { written.get(); }).ok();
}

Progress Collector::progress() {
  const std::lock_guard lock(mutex_);
  return progress_;
}

std::vector<Survivor> Collector::Stop(proto::Ending ending) {
  if (thread_.joinable()) {
    final_ending_ = ending;
    is_finishing_ = true;
    waker_->Nudge();
    thread_.join();
    waker_.reset();
  }
  return std::exchange(survivors_, {});
}

void Collector::Finish(proto::Ending ending) {
  Stop(ending);
  scribe_.reset();
  const std::lock_guard lock(mutex_);
  has_stopped_ = true;
  tasks_.clear();
}

void Collector::Run() {
  const CaptureWriter& writer = scribe_->writer();
  Flush();
  while (!writer.has_failed() && guardrail_hit_.empty()) {
    ledger_.drainer.NoteAwake();
    waker_->Arm(processes_->pipelines());
    if (is_finishing_) break;
    const uint64_t rules_before = ledger_.rules_published;
    bool is_drained = RunRound();
    is_drained = WatchMemory(/*is_last=*/false) && is_drained;
    const uint64_t now_ns = ledger_.aggregator.now_ns();
    if (now_ns >= next_wall_ns_) SampleWall();
    TakeDumps();
    if (now_ns - chores_ns_ + kSlackNanoseconds >= kFlushNanoseconds) DoChores(now_ns);
    // A program that has just met new code is about to meet more.
    if (!is_drained || (ledger_.rules_published != rules_before && Waker::Linger(processes_->pipelines())))
      continue;
    // What this round has counted is flushed soon, however long the silence that follows.
    const uint64_t due_ns = std::min(
        {next_wall_ns_, next_dump_ns_,
         sysprof_ != nullptr && sysprof_->has_rings() ? now_ns + SysprofServer::kPollNanoseconds
                                                      : UINT64_MAX,
         chores_ns_ != now_ns ? chores_ns_ + kFlushNanoseconds : UINT64_MAX});
    ledger_.drainer.NoteAsleep();
    waker_->Sleep(processes_->pipelines(), now_ns, due_ns - std::min(due_ns, ledger_.clock.Now()));
  }
  if (writer.has_failed()) return;
  RetryFile();
  // The second round aggregator the end of whatever the first found to have exited.
  RunRound();
  processes_->ConfirmExecs(/*all=*/true);
  RunRound();
  if (is_finishing_) WatchMemory(/*is_last=*/true);
  TakeDumps();
  processes_->Abandon(is_finishing_ ? final_ending_ : proto::ENDING_DETACHED);
  if (sysprof_ != nullptr) sysprof_->Flush();
  scribe_->End(*processes_, MakeEnd());
  if (!guardrail_hit_.empty()) notices_.on_failure(absl::ResourceExhaustedError(guardrail_hit_));
}

bool Collector::RunRound() {
  ledger_.clock.Refine();
  const auto [tasks, reaped] = [this] {
    const std::lock_guard lock(mutex_);
    return std::pair(std::exchange(tasks_, {}), std::exchange(reaped_, {}));
  }();
  for (const auto& task : tasks) task();
  const bool is_drained = CatchUp();
  for (const auto& [pid, status] : reaped) processes_->NoteReaped(pid, status);
  RetireEnded();
  return is_drained;
}

// Each step sees all that came before the one above it. So whoever came and went before the horizon
// ends in this round, and a process's last greeting is always handled before its exit.
bool Collector::CatchUp() {
  const auto admit = [this] {
    for (Arrival& arrival : listener_->Receive()) processes_->Admit(std::move(arrival));
  };
  const uint64_t horizon = ledger_.clock.Ticks();
  admit();
  const std::vector<capture::ProcessId> exited = ExitedProcesses(epoll_.get());
  if (sysprof_ != nullptr) sysprof_->TakeRequests();
  admit();
  processes_->ConfirmExecs(/*all=*/false);
  if (sysprof_ != nullptr) sysprof_->AnswerRequests(*processes_);
  for (const capture::ProcessId process : exited) processes_->NoteExit(process);
  return bookkeeper_.RunRound(processes_->pipelines(), sysprof_.get(), horizon);
}

void Collector::RetireEnded() {
  processes_->RetireEnded();
  if (sysprof_ != nullptr) sysprof_->CloseEnded(*processes_);
}

// Returns false if it has left records to book.
bool Collector::WatchMemory(bool is_last) {
  bool is_drained = true;
  // All processes catch up, since the aggregator have one clock.
  processes_->WatchMemory(is_last, [&] { is_drained = CatchUp(); });
  RetireEnded();
  return is_drained;
}

void Collector::SampleWall() {
  constexpr uint64_t kRestPerWork = 4;  // Thousands of threads must not take a whole core.
  const uint64_t period_ns = ledger_.options.wall_period_ns;
  const uint64_t start_ns = ledger_.clock.Now();
  for (Pipeline* pipeline : processes_->pipelines()) pipeline->SampleWall();
  ++wall_looks_;
  // An uneven beat cannot fall into step with the program's.
  next_wall_ns_ = start_ns + std::max(period_ns / 2 + RandomWord() % period_ns,
                                      (1 + kRestPerWork) * (ledger_.clock.Now() - start_ns));
}

void Collector::DoChores(uint64_t now_ns) {
  chores_ns_ = now_ns;
  if (now_ns >= kAcknowledgeNanoseconds && unacknowledged_pid_ != 0) {
    if (const auto obstacle = processes_->WhyNoAgentIn(std::exchange(unacknowledged_pid_, 0)))
      notices_.on_silence(*obstacle);
  }
  Flush();
  PublishProgress();
  CheckGuardrails();
  if (guardrail_hit_.empty() && scribe_->IsTimeToRotate()) Rotate();
}

void Collector::CheckGuardrails() {
  const auto now = std::chrono::steady_clock::now();
  if (!guardrails_->IsDue(now)) return;
  const Usage usage = costs_->Measure();
  const GuardrailPolicy::Total total = warn_ ? GuardrailPolicy::Total{usage.bytes, usage.cpu_ns}
                                            : GuardrailPolicy::Total::OfThisProcess();
  if (const auto remedy = guardrails_->Check(now, total, {{0, usage}})) Apply(*remedy);
}

void Collector::Apply(const Remedy& remedy) {
  if (!guardrail_hit_.empty()) return;
  if (remedy.kind == Remedy::Kind::kEnd) {
    guardrail_hit_ = remedy.why;
    return;
  }
  bookkeeper_.GiveBackMemory();
  costs_->Apply(remedy);
}

void Collector::Rotate(const std::function<void()>& between) {
  bookkeeper_.GiveBackMemory();
  scribe_->Rotate(*processes_, MakeEnd(), between);
}

// For what should not wait until the next try is due.
void Collector::RetryFile() {
  if (guardrail_hit_.empty() && scribe_->NeedsNewFile()) Rotate();
}

void Collector::Warn(const std::string& text) const {
  if (warn_) warn_(text);
}

void Collector::Flush() {
  if (sysprof_ != nullptr) sysprof_->Flush();
  scribe_->Flush(*processes_);
}

void Collector::TakeDumps() {
  for (auto& when_written : std::exchange(wanted_flushes_, {})) {
    Flush();
    PublishProgress();
    scribe_->writer().WhenWritten(scribe_->writer().newest_part(), std::move(when_written));
  }
  if (const uint64_t now_ns = ledger_.aggregator.now_ns(); now_ns >= next_dump_ns_) {
    const uint64_t period_ns = ledger_.options.dump_period_ns;
    next_dump_ns_ =
        period_ns == 0 ? UINT64_MAX : now_ns + period_ns - (now_ns - next_dump_ns_) % period_ns;
    wanted_dumps_.emplace_back();
  }
  for (WantedDump& dump : std::exchange(wanted_dumps_, {})) {
    if (dump.name.empty()) dump.name = fmt::format("dump-{}", ++dump_count_);
    if (dump.on_taken) RetryFile();
    scribe_->Dump(*processes_, dump.name, std::move(dump.on_taken));
  }
  for (auto& then : std::exchange(wanted_names_, {})) {
    Flush();
    scribe_->WhenNamed([then = std::move(then), now_ns = ledger_.aggregator.now_ns()] { then(now_ns); });
  }
}

void Collector::PublishProgress() {
  Progress now{ledger_.aggregator.now_ns(),     processes_->RecordedPids(),
               processes_->attached(),        ledger_.aggregator.live_bytes(),
               processes_->allocated_bytes(), warn_ ? costs_->Measure() : Usage{}};
  listener_->CloseUnused(now.pids);
  const std::lock_guard lock(mutex_);
  progress_ = std::move(now);
}

proto::End Collector::MakeEnd() const {
  proto::End end;
  if (wall_looks_ != 0) end.set_mean_wall_period_ns(ledger_.aggregator.now_ns() / wall_looks_);
  end.set_refused_processes(listener_->refused() + processes_->refused());
  if (sysprof_ != nullptr) sysprof_->Describe(end);
  end.set_guardrail(guardrail_hit_);
  return end;
}

}  // namespace dowse::collector
