#include "collector/collector.h"

#include <algorithm>
#include <chrono>
#include <future>

#include "collector/common/option_encoding.h"
#include "process/threads.h"

namespace dowse::collector {
namespace {

namespace proto = capture::proto;

constexpr uint64_t kFlushNanoseconds = 200'000'000;
constexpr uint64_t kSlackNanoseconds = 1'000'000;  // A sleep may end a little early by our clock.
constexpr uint64_t kAcknowledgeNanoseconds = 2'900'000'000;

}  // namespace

Result<std::unique_ptr<Collector>> Collector::Create(const Options& options) {
  auto session = Session::Create(options);
  DOWSE_TRY(session.status());
  return std::make_unique<Collector>(*std::move(session));
}

Collector::~Collector() { Finish(proto::ENDING_DETACHED); }

void Collector::Expect(pid_t pid, const std::vector<std::string>& command,
                       wire::Obstacle obstacle) {
  session_->start().mutable_command()->Assign(command.begin(), command.end());
  session_->processes().Expect(pid, command, obstacle);
  unacknowledged_pid_ = pid;
}

void Collector::Start(UniqueFd file, Notices notices) {
  notices_ = std::move(notices);
  const Options& options = session_->options();
  const auto warn = std::bind_front(&Collector::Warn, this);
  const Status started = Attempt([&] {
    session_->Begin(std::move(file), {notices_.on_failure,
                                      options.part_ns != 0 ? notices_.open_file : nullptr, warn});
    costs_.emplace(*session_, warn);
    guardrails_.emplace(options.guardrails, warn_ ? "the recording" : "dowse",
                        std::chrono::steady_clock::now(),
                        warn_ ? 0 : process::CpuNanosecondsOf(getpid()).value_or(0));
    const std::lock_guard lock(mutex_);
    waker_.emplace(session_->epoll());
    thread_ = std::jthread([this] {
      session_->output().writer().Fail(Attempt([this] { Run(); }));
      Disconnect();
    });
  });
  if (started.ok()) return;
  Disconnect();
  notices_.on_failure(started);
}

void Collector::Disconnect() {
  costs_.reset();
  survivors_ = session_->Disconnect();
  wanted_names_.clear();
  wanted_dumps_.clear();
  wanted_flushes_.clear();
  const std::lock_guard lock(mutex_);
  has_stopped_ = true;
  tasks_.clear();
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
    session_->processes().Skip(pid, command, why);
  });
}

void Collector::ListenAlso(UniqueFd socket, ino_t network) {
  Post([this, socket = std::make_shared<UniqueFd>(std::move(socket)), network] {
    session_->listener().Add(std::move(*socket), network);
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
  session_->CloseOutput();
  const std::lock_guard lock(mutex_);
  has_stopped_ = true;
  tasks_.clear();
}

void Collector::Run() {
  const CaptureWriter& writer = session_->output().writer();
  session_->Flush();
  while (!writer.has_failed() && guardrail_hit_.empty()) {
    session_->drainer().NoteAwake();
    waker_->Arm(session_->processes().agents());
    if (is_finishing_) break;
    const uint64_t answered_before = session_->requests_answered();
    bool is_drained = RunRound();
    is_drained = session_->WatchMemory(/*is_last=*/false) && is_drained;
    const uint64_t now_ns = session_->now_ns();
    if (now_ns >= next_wall_ns_) SampleWall();
    if (now_ns >= next_hang_look_ns_) LookForHangs();
    TakeDumps();
    if (now_ns - chores_ns_ + kSlackNanoseconds >= kFlushNanoseconds) DoChores(now_ns);
    // A thread that has just waited for rules is about to wait for more.
    const bool has_answered = session_->requests_answered() != answered_before;
    if (is_drained && !(has_answered && Waker::Linger(session_->processes().agents())))
      Sleep(now_ns);
  }
  if (!writer.has_failed()) Conclude();
}

bool Collector::RunRound() {
  session_->RefineClock();
  const auto [tasks, reaped] = [this] {
    const std::lock_guard lock(mutex_);
    return std::pair(std::exchange(tasks_, {}), std::exchange(reaped_, {}));
  }();
  for (const auto& task : tasks) task();
  const bool is_drained = session_->CatchUp();
  for (const auto& [pid, status] : reaped) session_->processes().NoteReaped(pid, status);
  session_->RetireEnded();
  return is_drained;
}

void Collector::Sleep(uint64_t now_ns) {
  // What this round has counted is flushed soon, however long the silence that follows.
  const uint64_t due_ns =
      std::min({next_wall_ns_, next_hang_look_ns_, next_dump_ns_,
                session_->must_poll() ? now_ns + SysprofServer::kPollNanoseconds : UINT64_MAX,
                chores_ns_ != now_ns ? chores_ns_ + kFlushNanoseconds : UINT64_MAX});
  session_->drainer().NoteAsleep();
  waker_->Sleep(session_->processes().agents(), now_ns,
                due_ns - std::min(due_ns, session_->clock().Now()));
}

void Collector::Conclude() {
  RetryFile();
  // The second round counts the end of whatever the first found to have exited.
  RunRound();
  session_->processes().ConfirmExecs(/*all=*/true);
  if (session_->options().watches_locks) session_->LookForHangs();
  RunRound();
  if (is_finishing_) session_->WatchMemory(/*is_last=*/true);
  TakeDumps();
  session_->End(is_finishing_ ? final_ending_ : proto::ENDING_DETACHED, guardrail_hit_);
  if (!guardrail_hit_.empty()) notices_.on_failure(absl::ResourceExhaustedError(guardrail_hit_));
}

// One dear look has only read some library's symbols.
static uint64_t UsualCost(uint64_t cost_ns, uint64_t& last_cost_ns) {
  return std::min(cost_ns, std::exchange(last_cost_ns, cost_ns));
}

void Collector::SampleWall() {
  constexpr uint64_t kRestPerWork = 4;  // Thousands of threads must not take a whole core.
  const uint64_t period_ns = session_->options().wall_period_ns;
  const uint64_t start_ns = session_->clock().Now();
  session_->SampleWall();
  const uint64_t cost_ns = UsualCost(session_->clock().Now() - start_ns, wall_look_cost_ns_);
  // An uneven beat cannot fall into step with the program's.
  next_wall_ns_ =
      start_ns + std::max(period_ns / 2 + RandomWord() % period_ns, (1 + kRestPerWork) * cost_ns);
}

void Collector::LookForHangs() {
  constexpr uint64_t kPeriodNanoseconds = 100'000'000;
  constexpr uint64_t kRestPerWork = 50;
  constexpr uint64_t kLongestRest = 2'000'000'000;
  const uint64_t before_ns = ThreadCpuNanoseconds();
  session_->LookForHangs();
  const uint64_t usual_ns = UsualCost(ThreadCpuNanoseconds() - before_ns, hang_look_cost_ns_);
  next_hang_look_ns_ = session_->clock().Now() +
                       std::clamp(kRestPerWork * usual_ns, kPeriodNanoseconds, kLongestRest);
}

void Collector::DoChores(uint64_t now_ns) {
  chores_ns_ = now_ns;
  if (now_ns >= kAcknowledgeNanoseconds && unacknowledged_pid_ != 0) {
    if (const auto obstacle =
            session_->processes().WhyNoAgentIn(std::exchange(unacknowledged_pid_, 0)))
      notices_.on_silence(*obstacle);
  }
  session_->Flush();
  PublishProgress();
  CheckGuardrails();
  if (guardrail_hit_.empty() && session_->IsTimeToRotate()) Rotate();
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
  costs_->Apply(remedy);
}

void Collector::Rotate() {
  session_->EndFile();
  session_->BeginFile();
}

// For what should not wait until the next try is due.
void Collector::RetryFile() {
  if (guardrail_hit_.empty() && session_->output().NeedsNewFile()) Rotate();
}

void Collector::Warn(const std::string& text) const {
  if (warn_) warn_(text);
}

void Collector::TakeDumps() {
  for (auto& when_written : std::exchange(wanted_flushes_, {})) {
    session_->Flush();
    PublishProgress();
    session_->output().writer().WhenWritten(session_->output().writer().newest_part(),
                                            std::move(when_written));
  }
  if (const uint64_t now_ns = session_->now_ns(); now_ns >= next_dump_ns_) {
    const uint64_t period_ns = session_->options().dump_period_ns;
    next_dump_ns_ =
        period_ns == 0 ? UINT64_MAX : now_ns + period_ns - (now_ns - next_dump_ns_) % period_ns;
    wanted_dumps_.emplace_back();
  }
  for (WantedDump& dump : std::exchange(wanted_dumps_, {})) {
    if (dump.name.empty()) dump.name = fmt::format("dump-{}", ++dump_count_);
    if (dump.on_taken) RetryFile();
    session_->Dump(dump.name, std::move(dump.on_taken));
  }
  for (auto& then : std::exchange(wanted_names_, {})) {
    session_->Flush();
    session_->output().WhenNamed(
        [then = std::move(then), now_ns = session_->now_ns()] { then(now_ns); });
  }
}

void Collector::PublishProgress() {
  Progress now{session_->now_ns(),
               session_->processes().RecordedPids(),
               session_->processes().attached(),
               session_->live_bytes(),
               session_->processes().allocated_bytes(),
               warn_ ? costs_->Measure() : Usage{}};
  session_->listener().CloseUnused(now.pids);
  const std::lock_guard lock(mutex_);
  progress_ = std::move(now);
}

}  // namespace dowse::collector
