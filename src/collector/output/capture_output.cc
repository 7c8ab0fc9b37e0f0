#include "collector/output/capture_output.h"

#include <malloc.h>

#include <algorithm>
#include <memory>
#include <utility>

namespace dowse::collector {
namespace {

namespace proto = capture::proto;
using capture::ChunkKind;

constexpr uint64_t kIdleFlushNanoseconds = 900'000'000;
constexpr uint64_t kRetryNanoseconds = 1'000'000'000;
constexpr uint64_t kRestPerRetry = 20;  // Each one goes through all live blocks.
constexpr uint32_t kMostOpenParts = 4;  // The namer must be able to keep up.
constexpr uint64_t kMostTableBytes = 64 << 20;

}  // namespace

CaptureOutput::CaptureOutput(Ledger& ledger, proto::Start start, UniqueFd file, CaptureWriter::Notices notices)
    : ledger_(ledger),
      start_(std::move(start)),
      writer_(std::move(file), std::move(notices)),
      namer_(writer_, ledger.options.unnamed_prefixes) {
  writer_.Write({ChunkKind::kStart, start_.SerializeAsString()}, 0);
  NameNewestPart();
}

// The part stays open for as long as the namer keeps its sink.
void CaptureOutput::NameNewestPart() {
  const uint32_t part = writer_.newest_part();
  const std::shared_ptr<CaptureWriter> open(&writer_,
                                            [part](CaptureWriter* writer) { writer->Close(part); });
  namer_.StartOver(
      [open, part](capture::Chunk names) { open->WriteNames(std::move(names), part); });
}

void CaptureOutput::Flush(ProcessTable& processes) {
  proto::Update& update = ledger_.update;
  processes.Flush();
  ledger_.aggregator.Flush();
  flushed_ns_ = ledger_.aggregator.now_ns();
  proto::Update idle;
  idle.set_time_ns(update.time_ns());
  bool is_written = false;
  if (ledger_.names.has_news() || update.ByteSizeLong() != idle.ByteSizeLong() ||
      flushed_ns_ - written_ns_ >= kIdleFlushNanoseconds) {
    written_ns_ = flushed_ns_;
    if (may_rotate()) parts_.Translate(update);
    is_written = writer_.Write({ChunkKind::kUpdate, update.SerializeAsString()}, flushed_ns_);
  }
  PassOnNames(is_written);
}

// Names for frames that the file lacks would make it unreadable.
void CaptureOutput::PassOnNames(bool is_written) {
  if (ledger_.names.has_news()) writer_.Write(ledger_.names.TakeNews(), flushed_ns_);
  if (is_written) namer_.Add(ledger_.update, ledger_.binaries);
  ledger_.binaries.CloseUnused();
  ledger_.update = {};
}

void CaptureOutput::Dump(ProcessTable& processes, const std::string& name, OnDump on_taken) {
  // A span includes a tick at either end, so none may have the dump's own time.
  ledger_.aggregator.Flush();
  ledger_.aggregator.AdvanceTo(ledger_.aggregator.now_ns() + 1);
  proto::Dump& dump = *ledger_.update.add_dumps();
  dump.set_name(name);
  dump.set_time_ns(ledger_.aggregator.now_ns());
  Flush(processes);
  // A record that comes late must not count as before the dump.
  ledger_.aggregator.AdvanceTo(ledger_.aggregator.now_ns() + 1);
  if (!on_taken) return;
  const auto when_written = std::make_shared<std::function<void()>>();
  writer_.InTurn(
      [when_written, name, on_taken = std::move(on_taken)] { *when_written = on_taken(name); });
  WhenNamed([when_written] { (*when_written)(); });
}

void CaptureOutput::WhenNamed(std::function<void()> then) {
  namer_.WhenNamed([this, part = writer_.newest_part(), then = std::move(then)] {
    writer_.WhenWritten(part, then);
  });
}

CaptureOutput::Fill CaptureOutput::MeasureFill() const {
  return {ledger_.table_bytes(), ledger_.aggregator.cell_count(), ledger_.thread_count,
          ledger_.event_log.label_set_count(), ledger_.event_log.topic_count()};
}

// A table is emptied well before its limit, unless most of it would only be carried over again.
bool CaptureOutput::HasMuchToForget() const {
  const Fill fill = MeasureFill();
  const auto passes = [&](uint64_t Fill::*count, uint64_t mark) {
    return fill.*count > std::max(mark, 2 * (carried_.*count));
  };
  return passes(&Fill::bytes, kMostTableBytes) || passes(&Fill::cells, kMaxCells / 2) ||
         passes(&Fill::threads, kMaxThreadsPerProcess / 2) ||
         passes(&Fill::label_sets, capture::kMaxLabelSets / 2) ||
         passes(&Fill::topics, capture::kMaxTopics / 2);
}

bool CaptureOutput::NeedsNewFile() {
  const CaptureWriter::State state = writer_.state();
  return state.is_broken && state.is_idle;
}

bool CaptureOutput::IsTimeToRotate() {
  if (!may_rotate()) return false;
  if (HasMuchToForget()) return true;
  const CaptureWriter::State state = writer_.state();
  if (state.open_parts >= kMostOpenParts) return false;
  if (state.is_broken) return state.is_idle && flushed_ns_ >= next_retry_ns_;
  if (state.bytes == 0) return false;
  const bool is_old = flushed_ns_ - parts_.start_ns() >= ledger_.options.part_ns;
  // A file is not full while most of it only repeats earlier ones.
  return (is_old && parts_.has_processes()) ||
         state.bytes >= std::max(ledger_.options.part_bytes, 2 * state.opening_bytes);
}

void CaptureOutput::Rotate(ProcessTable& processes, proto::End end, const std::function<void()>& between) {
  const uint64_t began_ns = ledger_.clock.Now();
  processes.CloseTime();
  End(processes, std::move(end));
  if (between) between();

  const uint64_t now_ns = ledger_.aggregator.now_ns();
  start_.set_unix_time_ns(start_.unix_time_ns() + now_ns - parts_.start_ns());
  start_.set_monotonic_ns(start_.monotonic_ns() + now_ns - parts_.start_ns());
  processes.CarryOver();
  processes.Flush();
  ledger_.aggregator.Flush();
  parts_.Begin(now_ns);
  parts_.Translate(ledger_.update);
  writer_.Begin(start_, {ChunkKind::kUpdate, ledger_.update.SerializeAsString()}, now_ns);
  NameNewestPart();
  PassOnNames(!writer_.state().is_broken);
  malloc_trim(0);

  carried_ = MeasureFill();
  const uint64_t took_ns = ledger_.clock.Now() - std::min(began_ns, ledger_.clock.Now());
  next_retry_ns_ = now_ns + std::max(kRetryNanoseconds, kRestPerRetry * took_ns);
}

void CaptureOutput::End(ProcessTable& processes, proto::End end) {
  Flush(processes);
  end.set_time_ns(ledger_.aggregator.now_ns() - parts_.start_ns());
  writer_.Write({ChunkKind::kEnd, end.SerializeAsString()}, flushed_ns_);
}

}  // namespace dowse::collector
