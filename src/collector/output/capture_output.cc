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

}  // namespace

CaptureOutput::CaptureOutput(const Options& options, FileTables& tables, proto::Start start,
                             UniqueFd file, CaptureWriter::Notices notices)
    : part_ns_(options.part_ns),
      part_bytes_(options.part_bytes),
      tables_(tables),
      start_(std::move(start)),
      writer_(std::move(file), std::move(notices)),
      namer_(writer_, options.unnamed_prefixes) {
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

void CaptureOutput::WriteUpdate(uint64_t now_ns) {
  proto::Update& update = tables_.update;
  flushed_ns_ = now_ns;
  proto::Update idle;
  idle.set_time_ns(update.time_ns());
  bool is_written = false;
  if (tables_.names.has_news() || update.ByteSizeLong() != idle.ByteSizeLong() ||
      flushed_ns_ - written_ns_ >= kIdleFlushNanoseconds) {
    written_ns_ = flushed_ns_;
    if (may_rotate()) rebaser_.Translate(update);
    is_written = writer_.Write({ChunkKind::kUpdate, update.SerializeAsString()}, flushed_ns_);
  }
  PassOnNames(is_written);
}

// Names for frames that the file lacks would make it unreadable.
void CaptureOutput::PassOnNames(bool is_written) {
  if (tables_.names.has_news()) writer_.Write(tables_.names.TakeNews(), flushed_ns_);
  if (is_written) namer_.Add(tables_.update, tables_.modules);
  tables_.modules.CloseUnused();
  tables_.update = {};
}

void CaptureOutput::ReportDump(const std::string& name, OnDump on_taken) {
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

// A table is emptied at its mark, unless most of it would only be carried over again.
bool CaptureOutput::HasMuchToForget(const TableLevels& levels) const {
  for (size_t table = 0; table < levels.size(); ++table) {
    const uint64_t carried = carried_.empty() ? 0 : carried_[table].now;
    if (levels[table].now > std::max(levels[table].mark, 2 * carried)) return true;
  }
  return false;
}

bool CaptureOutput::NeedsNewFile() {
  const CaptureWriter::State state = writer_.state();
  return state.is_broken && state.is_idle;
}

bool CaptureOutput::IsTimeToRotate(const TableLevels& levels) {
  if (!may_rotate()) return false;
  if (HasMuchToForget(levels)) return true;
  const CaptureWriter::State state = writer_.state();
  if (state.open_parts >= kMostOpenParts) return false;
  if (state.is_broken) return state.is_idle && flushed_ns_ >= next_retry_ns_;
  if (state.bytes == 0) return false;
  const bool is_old = flushed_ns_ - rebaser_.start_ns() >= part_ns_;
  // A file is not full while most of it only repeats earlier ones.
  return (is_old && rebaser_.has_processes()) ||
         state.bytes >= std::max(part_bytes_, 2 * state.opening_bytes);
}

void CaptureOutput::EndFile(proto::End end) {
  end.set_time_ns(flushed_ns_ - rebaser_.start_ns());
  writer_.Write({ChunkKind::kEnd, end.SerializeAsString()}, flushed_ns_);
  ended_ = std::chrono::steady_clock::now();
}

void CaptureOutput::BeginFile(uint64_t now_ns, TableLevels levels) {
  start_.set_unix_time_ns(start_.unix_time_ns() + now_ns - rebaser_.start_ns());
  start_.set_monotonic_ns(start_.monotonic_ns() + now_ns - rebaser_.start_ns());
  rebaser_.Begin(now_ns);
  rebaser_.Translate(tables_.update);
  writer_.Begin(start_, {ChunkKind::kUpdate, tables_.update.SerializeAsString()}, now_ns);
  NameNewestPart();
  PassOnNames(!writer_.state().is_broken);
  malloc_trim(0);

  carried_ = std::move(levels);
  const uint64_t took_ns =
      std::chrono::nanoseconds(std::chrono::steady_clock::now() - ended_).count();
  next_retry_ns_ = now_ns + std::max(kRetryNanoseconds, kRestPerRetry * took_ns);
}

}  // namespace dowse::collector
