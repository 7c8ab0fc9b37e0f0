#include "daemon/perfetto/session.h"

#include <fcntl.h>
#include <sys/mman.h>

#include <algorithm>
#include <chrono>

#include "formats/perfetto/event_writer.h"
#include "recording/perfetto_config.h"

namespace dowse::daemon::perfetto {
namespace {

namespace trace = formats::perfetto;

using std::chrono::milliseconds;
using std::chrono::steady_clock;

constexpr size_t kMostRemarks = 64;
constexpr milliseconds kUsualStopTimeout{5000};

// A producer is not told flush_timeout_ms, which is 5 s by default. Only a snapshot loses anything
// by an early answer, since other dumps are sent later.
constexpr milliseconds kSnapshotPatience{3000};
constexpr milliseconds kFlushPatience{500};

}  // namespace

std::function<void(std::function<void(Session&)>)> Session::Poster() {
  return [self = weak_from_this(), &mailbox = mailbox_](std::function<void(Session&)> task) {
    mailbox.Post([self, task = std::move(task)] {
      if (const auto session = self.lock()) task(*session);
    });
  };
}

void Session::Start(bool is_one_too_many) {
  if (is_recording() || is_stopping_) return;
  const Status status =
      is_one_too_many ? Error("the daemon serves {} heap profiles at most", Producer::kMostSessions)
                      : StartRecording();
  if (status.ok()) return;
  host_.warn("a trace's config is refused: " + MessageOf(status));
  NoteStart(status, {});
}

Status Session::StartRecording() {
  auto plan = recording::ReadHeapprofdConfig(source_.config().heapprofd());
  DOWSE_TRY(plan.status());
  plan->keeps_refusals = true;
  capture_ = UniqueFd(memfd_create("dowse-trace", MFD_CLOEXEC));
  if (!capture_.valid()) return SystemError("cannot make a capture in memory");
  auto made = recording::AttachedRecording::SetUp(*plan, std::nullopt);
  DOWSE_TRY(made.status());
  profile_.emplace(Reopen(capture_.get(), O_RDWR), plan->dumps_at_peak,
                   [this](uint32_t sequence, trace::Packet& packet) { Send(sequence, packet); });
  recording_ = *std::move(made);
  const auto post = Poster();
  recording_->Start(host_.adopt(
      recording_,
      {.open_file = [this]() -> Result<UniqueFd> { return Reopen(capture_.get(), O_RDWR); },
       .on_started =
           [post](const Status& status, const std::vector<std::string>& warnings) {
             post([=](Session& session) { session.NoteStart(status, warnings); });
           },
       .on_warning =
           [post](const std::string& text) {
             post([=](Session& session) { session.Remark(text); });
           },
       .on_ended = [post] { post(&Session::NoteEnd); }}));
  return {};
}

void Session::NoteStart(const Status& status, const std::vector<std::string>& warnings) {
  for (const std::string& warning : warnings) Remark(warning);
  if (!status.ok()) Remark(MessageOf(status));
  ipc::NotifyDataSourceStarted started;
  started.set_instance(source_.instance());
  link_->connection.Call(started);
}

void Session::Remark(const std::string& text) {
  if (remarks_.size() < kMostRemarks) remarks_.push_back(text);
}

// The rest of traced's time is for sending the dumps.
milliseconds Session::Patience() const {
  const milliseconds timeout(source_.config().stop_timeout_ms());
  return (timeout.count() != 0 ? timeout : kUsualStopTimeout) * 3 / 5;
}

void Session::Follow() {
  if (!profile_) return;
  ReadCapture();
  AnswerFlushesDue();
  if (steady_clock::now() < stop_due_) return;
  remarks_.emplace_back(
      "The trace had to stop before the recording was complete, so some functions may have no "
      "names. Raise data_source_stop_timeout_ms in its config.");
  SendLastDumps();
  Finish();
}

void Session::ReadCapture() {
  if (!profile_) return;
  if (profile_->Follow()) Flush(/*takes_dump=*/false, nullptr);
  fallocate(capture_.get(), FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0,
            static_cast<off_t>(profile_->bytes_read()));
}

void Session::Flush(bool takes_dump, std::shared_ptr<void> token) {
  if (!profile_) return;
  collector::Collector& collector = recording_->collector();
  if (takes_dump) collector.Dump("", nullptr);
  const milliseconds patience =
      std::min(Patience(), takes_dump ? kSnapshotPatience : kFlushPatience);
  flushes_[++flush_count_] = {steady_clock::now() + patience, takes_dump, std::move(token)};
  collector.WhenNamed([post = Poster(), flush = flush_count_](uint64_t time_ns) {
    post([time_ns, flush](Session& session) {
      if (!session.profile_) return;
      session.ReadCapture();
      session.profile_->WriteUpTo(time_ns);
      session.Commit();
      session.flushes_.erase(flush);
    });
  });
}

void Session::AnswerFlushesDue() {
  const Time now = steady_clock::now();
  for (const auto& [number, flush] : flushes_) {
    if (flush.due > now || !flush.takes_dump || !profile_) continue;
    profile_->WriteUpTo(UINT64_MAX);
    Commit();
  }
  std::erase_if(flushes_, [now](const auto& entry) { return entry.second.due <= now; });
}

void Session::Stop() {
  if (std::exchange(is_stopping_, true)) return;
  stop_due_ = steady_clock::now() + Patience();
  is_recording() ? recording_->Stop() : Finish();
}

// The processes may end, or a guardrail be hit, long before the trace does.
void Session::NoteEnd() {
  recording_.reset();
  SendLastDumps();
  capture_ = {};
  if (is_stopping_) Finish();
}

void Session::SendLastDumps() {
  if (!profile_) return;
  profile_->Finish(std::exchange(remarks_, {}));
  profile_.reset();
  Commit();
  flushes_.clear();
}

void Session::Finish() {
  if (std::exchange(has_finished_, true)) return;
  std::vector<analysis::Warning> warnings;
  for (const std::string& remark : remarks_)
    warnings.push_back({analysis::Warning::Kind::kFigures, remark});
  trace::WriteWarnings(
      warnings, 0, [this](uint32_t sequence, trace::Packet& packet) { Send(sequence, packet); });
  Commit();
  for (const auto& [sequence, writer] : writers_) link_->buffer.Close(writer);
  ipc::NotifyDataSourceStopped stopped;
  stopped.set_instance(source_.instance());
  link_->connection.Call(stopped);
}

void Session::Send(uint32_t sequence, trace::Packet& packet) {
  const auto [entry, is_new] = writers_.try_emplace(sequence);
  if (is_new) {
    entry->second = link_->buffer.Open(source_.config().buffer());
    packet.set_flags(packet.flags() | trace::Packet::STATE_CLEARED);
    packet.set_is_first(true);
  }
  // Sequences reach the file in any order, so only its time keeps a packet after the others.
  if (packet.timestamp() == 0) packet.set_timestamp(steady_clock::now().time_since_epoch().count());
  packet.set_clock(trace::ClockSnapshot::MONOTONIC);
  link_->buffer.Write(entry->second, packet.SerializeAsString());
}

void Session::Commit() {
  for (auto& [sequence, writer] : writers_) link_->buffer.EndChunk(writer);
  link_->buffer.Commit();
}

}  // namespace dowse::daemon::perfetto
