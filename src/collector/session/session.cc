#include "collector/session/session.h"

#include <sys/epoll.h>
#include <sys/socket.h>

#include <array>
#include <utility>

#include "collector/common/option_encoding.h"
#include "inspect/freeze.h"

namespace dowse::collector {
namespace {

namespace proto = capture::proto;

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

Result<std::unique_ptr<Session>> Session::Create(const Options& options) {
  UniqueFd epoll(epoll_create1(EPOLL_CLOEXEC));
  if (!epoll.valid()) return SystemError("cannot start the collector");
  auto session = std::make_unique<Session>(options, std::move(epoll));
  auto listener = Listener::Open(session->config_, options, session->epoll());
  DOWSE_TRY(listener.status());
  session->listener_ = *std::move(listener);
  return session;
}

Session::Session(Options options, UniqueFd epoll)
    : options_(std::move(options)),
      config_(ConfigFor(options_, clock_)),
      start_(StartFor(options_, clock_)),
      epoll_(std::move(epoll)),
      tables_(/*may_rotate=*/options_.part_ns != 0),
      aggregator_(tables_.update, tables_.tree,
                  options_.seed != 0 ? options_.seed : clock_.Ticks()) {
  const Pipeline::Shared shared{options_,    clock_,   floor_,   tables_,
                                aggregator_, drainer_, planner_, local_names_};
  const auto make_pipeline = [shared](capture::ProcessId process, pid_t pid,
                                      std::unique_ptr<SharedView> view, UniqueFd executable) {
    return std::make_unique<Pipeline>(shared, process, pid, std::move(view), std::move(executable));
  };
  processes_.emplace(options_, clock_, aggregator_, tables_.modules, make_pipeline, epoll_.get());
}

Result<UniqueFd> Session::ServeSysprof() {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0)
    return SystemError("cannot make a socket for --sysprof");
  sysprof_ = std::make_unique<SysprofServer>(options_, clock_, tables_, aggregator_,
                                             UniqueFd(ends[0]), epoll_.get());
  return UniqueFd(ends[1]);
}

void Session::Begin(UniqueFd file, CaptureWriter::Notices notices) {
  output_.emplace(options_, tables_, start_, std::move(file), std::move(notices));
  drainer_.Start();
}

void Session::AdmitArrivals() {
  for (Arrival& arrival : listener_->Receive()) processes_->Admit(std::move(arrival));
}

// Each step sees all that came before the one above it. So whoever came and went before the horizon
// ends in this round, and a process's last hello is always handled before its exit.
bool Session::CatchUp() {
  const uint64_t horizon = clock_.Ticks();
  AdmitArrivals();
  const std::vector<capture::ProcessId> exited = ExitedProcesses(epoll_.get());
  if (sysprof_ != nullptr) sysprof_->TakeRequests();
  AdmitArrivals();
  processes_->ConfirmExecs(/*all=*/false);
  if (sysprof_ != nullptr) sysprof_->AnswerRequests(*processes_);
  for (const capture::ProcessId process : exited) processes_->NoteExit(process);
  return CountRecords(horizon);
}

bool Session::CountRecords(uint64_t horizon) {
  const bool is_drained = merger_.Gather(processes_->pipelines(), horizon);
  if (sysprof_ != nullptr) sysprof_->Gather(horizon);
  drainer_.NoteGathered();
  while (!merger_.is_done()) {
    merger_.ReplaySome(sysprof_ != nullptr ? sysprof_->CountUpTo(merger_.next_order())
                                           : UINT64_MAX);
    drainer_.NoteProgress();
    FlushIfMuch();
  }
  if (sysprof_ != nullptr) sysprof_->CountUpTo(UINT64_MAX);
  FlushIfMuch();
  aggregator_.AdvanceTo(clock_.Nanoseconds(horizon));
  return is_drained;
}

void Session::RetireEnded() {
  processes_->RetireEnded();
  if (sysprof_ != nullptr) sysprof_->CloseEnded(*processes_);
}

bool Session::WatchMemory(bool is_last) {
  bool is_drained = !options_.finds_leaks || SearchBeforeDestructors();
  // Processes may join during another's last look. A program that forks for ever must not keep us.
  for (int passes = is_last ? 3 : 1; passes != 0; --passes) {
    for (const capture::ProcessId process : processes_->WatchMemory(is_last))
      is_drained = TakeLastLook(process) && is_drained;
  }
  RetireEnded();
  if (!is_last && !options_.ignores_heap) {
    std::vector<FootprintMonitor::Process> running;
    for (const Pipeline* pipeline : processes_->pipelines())
      running.push_back({pipeline->pid(), pipeline->resident_bytes()});
    footprints_.Look(running, clock_, tables_.update);
  }
  return is_drained;
}

// Only a process that has been recorded for a while can be found to grow.
bool Session::SearchBeforeDestructors() {
  constexpr uint64_t kShortestGrowthNs = 250'000'000;
  std::vector<capture::ProcessId> waiting;
  for (Pipeline* pipeline : processes_->pipelines()) {
    const capture::ProcessId process = pipeline->malloc_heap().process;
    const wire::HolderSearch state = pipeline->agent().holder_search();
    if (state == wire::HolderSearch::kNotWanted &&
        now_ns() > processes_->FactsOf(process).start_ns() + kShortestGrowthNs)
      pipeline->agent().SetHolderSearch(wire::HolderSearch::kWanted);
    if (state == wire::HolderSearch::kAwaited) waiting.push_back(process);
  }
  const bool is_drained = waiting.empty() || CatchUp();
  for (const capture::ProcessId process : waiting)
    processes_->PipelineOf(process).SearchForHolders(/*is_waiting=*/true);
  return is_drained;
}

// All processes catch up here, since the aggregator has one clock.
bool Session::TakeLastLook(capture::ProcessId process) {
  if (!processes_->PipelineOf(process).BeginLastLook()) return true;
  bool is_drained = CatchUp();
  if (!processes_->PipelineOf(process).TakeLastSurvey()) return is_drained;
  if (options_.finds_leaks) {
    is_drained = ScanForLeaks(process) && is_drained;
    Pipeline& pipeline = processes_->PipelineOf(process);
    pipeline.SearchForHolders(pipeline.agent().is_paused_at_exit());
  }
  processes_->PipelineOf(process).agent().ReleaseExit();
  return is_drained;
}

bool Session::ScanForLeaks(capture::ProcessId process) {
  const Pipeline& pipeline = processes_->PipelineOf(process);
  const auto transfers = pipeline.agent().is_paused_at_exit() ? inspect::Transfers::kInterrupt
                                                              : inspect::Transfers::kSpare;
  LeakScan scan(pipeline.memory());
  Status status;
  bool is_drained = true;
  while (status.ok() && scan.BeginAttempt()) {
    status = inspect::WhileFrozen(pipeline.pid(), transfers, [&](auto threads) {
      is_drained = CatchUp();
      const auto conditions = pipeline.LeakScanConditions(processes_->FactsOf(process));
      return conditions.ok() ? scan.Read(threads, *conditions) : conditions.status();
    });
  }
  scan.Write(status, now_ns(), clock_, tables_.update);
  return is_drained;
}

void Session::SampleWall() {
  for (Pipeline* pipeline : processes_->pipelines()) pipeline->SampleWall();
  ++wall_looks_;
}

void Session::LookForHangs() {
  for (Pipeline* pipeline : processes_->pipelines()) pipeline->LookForHangs();
}

void Session::FlushIfMuch() {
  if (aggregator_.HasMuchToFlush() || tables_.event_log.HasMuchToFlush()) Flush();
}

void Session::Flush() {
  if (sysprof_ != nullptr) sysprof_->Flush();
  processes_->Flush(tables_.update);
  aggregator_.Flush();
  output_->WriteUpdate(now_ns());
}

void Session::Dump(const std::string& name, CaptureOutput::OnDump on_taken) {
  for (Pipeline* pipeline : processes_->pipelines()) pipeline->BeforeDump();
  // A span includes a tick at either end, so none may have the dump's own time.
  aggregator_.Flush();
  aggregator_.AdvanceTo(now_ns() + 1);
  proto::Dump& dump = *tables_.update.add_dumps();
  dump.set_name(name);
  dump.set_time_ns(now_ns());
  Flush();
  // A record that comes late must not count as before the dump.
  aggregator_.AdvanceTo(now_ns() + 1);
  if (on_taken) output_->ReportDump(name, std::move(on_taken));
}

// Each mark is well below that table's limit.
TableLevels Session::MeasureTables() const {
  return {{table_bytes(), 64 << 20},
          {aggregator_.cell_count(), kMaxCells / 2},
          {tables_.threads.count(), kMaxThreadsPerProcess / 2},
          {tables_.event_log.label_set_count(), capture::kMaxLabelSets / 2},
          {tables_.event_log.topic_count(), capture::kMaxTopics / 2}};
}

void Session::EndFile() {
  merger_.GiveBackMemory();
  processes_->EndFile();
  WriteEnd(/*guardrail=*/"");
}

void Session::BeginFile() {
  aggregator_.StartOver();
  footprints_.StartOver();
  {
    Renumbering renumbering(tables_);  // Holds the old tables.
    processes_->CarryOver(renumbering);
  }
  processes_->Flush(tables_.update);
  aggregator_.Flush();
  output_->BeginFile(now_ns(), MeasureTables());
  carried_bytes_ = table_bytes();
}

void Session::RaiseIntervalFloor(IntervalFloor floor) {
  floor_ = std::move(floor);
  for (Pipeline* pipeline : processes_->pipelines())
    pipeline->agent().RaiseInterval(floor_.bytes, now_ns());
}

void Session::ThinLiveBlocks() {
  for (Pipeline* pipeline : processes_->pipelines())
    aggregator_.Thin(pipeline->malloc_heap(), floor_.bytes);
}

void Session::End(proto::Ending ending, const std::string& guardrail) {
  processes_->Abandon(ending);
  WriteEnd(guardrail);
}

void Session::WriteEnd(const std::string& guardrail) {
  Flush();
  proto::End end;
  if (wall_looks_ != 0) end.set_mean_wall_period_ns(now_ns() / wall_looks_);
  end.set_refused_processes(listener_->refused() + processes_->refused());
  if (sysprof_ != nullptr) sysprof_->Describe(end);
  end.set_guardrail(guardrail);
  output_->EndFile(std::move(end));
}

std::vector<Survivor> Session::Disconnect() {
  drainer_.Stop();
  std::vector<Survivor> survivors = processes_->TakeSurvivors();
  listener_.reset();
  sysprof_.reset();
  processes_.reset();
  return survivors;
}

}  // namespace dowse::collector
