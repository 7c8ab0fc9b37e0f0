#include "collector/scribe.h"

#include <utility>

namespace dowse::collector {
namespace {

namespace proto = capture::proto;
using capture::ChunkKind;

constexpr uint64_t kIdleFlushNanoseconds = 900'000'000;

}  // namespace

Scribe::Scribe(Ledger& ledger, proto::Start start, UniqueFd file,
               std::function<void(const Status&)> on_failure)
    : ledger_(ledger),
      start_(std::move(start)),
      writer_(std::move(file), may_rotate(), std::move(on_failure)),
      namer_(writer_, ledger.options.unnamed_prefixes) {
  writer_.Write({ChunkKind::kStart, start_.SerializeAsString()});
}

void Scribe::Flush(Roster& roster) {
  proto::Update& update = ledger_.update;
  roster.Flush();
  ledger_.books.Flush();
  flushed_ns_ = ledger_.books.now_ns();
  proto::Update idle;
  idle.set_time_ns(update.time_ns());
  if (!ledger_.names.empty() || update.ByteSizeLong() != idle.ByteSizeLong() ||
      flushed_ns_ - written_ns_ >= kIdleFlushNanoseconds) {
    written_ns_ = flushed_ns_;
    if (may_rotate()) parts_.Translate(update);
    writer_.Write({ChunkKind::kUpdate, update.SerializeAsString()});
    if (!ledger_.names.empty()) writer_.Write(ledger_.names.Take());
  }
  namer_.Add(update, ledger_.binaries);
  ledger_.binaries.CloseUnused();
  update = {};
}

void Scribe::Dump(Roster& roster, const std::string& name, std::function<void()> when_written) {
  proto::Dump& dump = *ledger_.update.add_dumps();
  dump.set_name(name);
  dump.set_time_ns(ledger_.books.now_ns());
  Flush(roster);
  // A record that comes late must not count as before the dump.
  ledger_.books.AdvanceTo(ledger_.books.now_ns() + 1);
  if (when_written) WhenNamed(std::move(when_written));
}

void Scribe::WhenNamed(std::function<void()> then) {
  namer_.WhenNamed([this, then = std::move(then)] { writer_.WhenWritten(then); });
}

bool Scribe::IsTimeToRotate() const {
  if (!may_rotate()) return false;
  const bool is_old = flushed_ns_ - parts_.start_ns() >= ledger_.options.part_ns;
  return (is_old && parts_.has_processes()) || writer_.IsFull(ledger_.options.part_bytes);
}

void Scribe::Rotate(Roster& roster, proto::End end, UniqueFd next_file) {
  roster.CloseTime();
  End(roster, std::move(end));

  const uint64_t now_ns = ledger_.books.now_ns();
  start_.set_earlier_parts(start_.earlier_parts() + 1);
  start_.set_unix_time_ns(start_.unix_time_ns() + now_ns - parts_.start_ns());
  start_.set_monotonic_ns(start_.monotonic_ns() + now_ns - parts_.start_ns());
  ledger_.books.StartOver();
  roster.CarryOver();
  roster.Flush();
  ledger_.books.Flush();
  const proto::Update first = parts_.Begin(now_ns, std::exchange(ledger_.update, {}));
  writer_.Rotate(std::move(next_file), {{ChunkKind::kStart, start_.SerializeAsString()},
                                        {ChunkKind::kUpdate, first.SerializeAsString()}});
  namer_.WhenNamed([this] { writer_.CloseOldest(); });
}

void Scribe::End(Roster& roster, proto::End end) {
  Flush(roster);
  end.set_time_ns(ledger_.books.now_ns() - parts_.start_ns());
  writer_.Write({ChunkKind::kEnd, end.SerializeAsString()});
}

}  // namespace dowse::collector
