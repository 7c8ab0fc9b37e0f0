#include "fleet/pusher.h"

#include <fcntl.h>

#include <cstdlib>

#include "base/files.h"
#include "fleet/spooled_dump.h"

namespace dowse::fleet {
namespace {

using namespace std::chrono_literals;

constexpr uint64_t kSecondsInDay = 86'400;

// An INSERT ends with the row that takes it past this.
constexpr size_t kBytesInInsert = 8 << 20;

// By default, ClickHouse refuses an INSERT into over 100 partitions.
constexpr size_t kDaysInInsert = 32;

// The dumps of one moment come one by one.
constexpr auto kTimeToGather = 200ms;

bool IsFull(const Insertion& rows) { return rows.statement().size() > kBytesInInsert; }

// FNV-1a, which every host and release must agree on.
uint64_t IdOf(const std::string& frames) {
  uint64_t id = 0xcbf29ce484222325;
  for (const char byte : frames) id = (id ^ static_cast<uint8_t>(byte)) * 0x100000001b3;
  return id;
}

}  // namespace

struct Pusher::Shipment {
  Insertion stacks{"dowse_stacks"};
  Insertion samples{"dowse_samples"};
  Insertion replacements{"dowse_replacements"};
  Insertion dumps{"dowse_dumps"};
  std::vector<uint64_t> numbers;  // In the spool.
  absl::flat_hash_set<uint64_t> days;
  bool has_overflowed = false;
  Status sending;

  bool HasRoom() const { return !has_overflowed && !IsFull(dumps) && days.size() < kDaysInInsert; }
};

Pusher::Pusher(ClickHouse server, Identity identity, const std::filesystem::path& folder,
               uint64_t most_bytes, Say note, Say warn)
    : server_(std::move(server)),
      identity_(std::move(identity)),
      spool_(folder, most_bytes),
      note_(std::move(note)),
      warn_(std::move(warn)),
      thread_([this](const std::stop_token& stop) { Run(stop); }) {}

void Pusher::Take(const Source& source, const capture::Model& model, const ProcessDump& dump) {
  const capture::proto::Process& facts = dump.tally.facts;
  const Row row{
      {"service", identity_.ServiceOf(source)},
      {"time", dump.unix_ns / 1'000'000'000},
      {"time_ms", dump.unix_ns / 1'000'000},
      {"start_ms", dump.tally.start_unix_ns / 1'000'000},
      {"instance", dump.tally.instance},
      {"number", dump.tally.dumps},
      {"host", identity_.host},
      {"pid", facts.pid()},
      {"labels", identity_.labels},
      {"has_ended", facts.end_ns() != 0 ? 1 : 0},
      {"has_heap", dump.tally.HasHeap(model) ? 1 : 0},
      {"period_ms", source.dump_period_ns / 1'000'000},
      {"mean_interval", facts.mean_interval()},
      {"cpu_period_ns", model.start.cpu_period_ns()},
      {"dropped_records", facts.dropped_records()},
      {"was_interrupted", facts.interruption() != capture::proto::INTERRUPTION_NONE ? 1 : 0}};
  if (const Status status = spool_.Add(EncodeDump(row, model, dump.tally)); !status.ok())
    warn_(MessageOf(status));
  const std::lock_guard lock(mutex_);
  news_.notify_all();
}

Status Pusher::SendSamples(Shipment& shipment) {
  for (Insertion* rows : {&shipment.stacks, &shipment.samples}) {
    DOWSE_TRY(server_.Insert(*rows));
    rows->Clear();
  }
  // Dumps must not wait for ever on a table that the account has no right to.
  if (const Status status = server_.Insert(shipment.replacements);
      !status.ok() && !std::exchange(has_lost_replacements_, true))
    warn_(MessageOf(status) + ". Without that table, turnover after an attach looks like growth");
  shipment.replacements.Clear();
  return {};
}

// Without its row in `dumps`, what a failure leaves in the shipment counts for nothing.
Status Pusher::Load(const std::string& path, Shipment& shipment) {
  const UniqueFd file(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  if (!file.valid())
    return errno == ENOENT ? absl::DataLossError("an unsent dump has been deleted")
                           : SystemError("cannot read {}", path);
  SpooledDump spooled(file.get());
  auto row = spooled.ReadRow();
  DOWSE_TRY(row.status());
  Row& dump = *row;
  const uint64_t day = dump["time"].get<uint64_t>() / kSecondsInDay;
  if (std::exchange(day_, day) != day) sent_stacks_.clear();
  shipment.days.insert(day);
  uint64_t batch = 0;
  arc4random_buf(&batch, sizeof batch);
  dump["batch"] = batch;

  DOWSE_TRY(spooled.ReadSamples([&](Row sample, const std::string& frames) {
    const uint64_t stack = IdOf(frames);
    if (sent_stacks_.insert(stack).second)
      shipment.stacks.Add({{"time", dump["time"]}, {"stack", stack}, {"frames", frames}});
    const Row key{
        {"service", dump["service"]}, {"time", dump["time"]}, {"batch", batch}, {"stack", stack}};
    if (const auto replaced = sample.find("replaced"); replaced != sample.end()) {
      replaced->update(key);
      shipment.replacements.Add(*replaced);
      sample.erase(replaced);
    }
    sample.update(key);
    shipment.samples.Add(sample);
    if (IsFull(shipment.stacks) || IsFull(shipment.samples)) {
      shipment.has_overflowed = true;
      shipment.sending = SendSamples(shipment);
    }
    return shipment.sending;
  }));
  shipment.dumps.Add(dump);
  return {};
}

// A dump leaves the disk only once the server has all of its shipment.
Status Pusher::SendSome() {
  Shipment shipment;
  Status loading;
  for (auto item = spool_.OldestAfter(0); item && loading.ok() && shipment.HasRoom();
       item = spool_.OldestAfter(item->number)) {
    loading = Load(item->path, shipment);
    if (loading.ok()) shipment.numbers.push_back(item->number);
    if (!absl::IsDataLoss(loading)) continue;
    warn_(MessageOf(std::exchange(loading, {})));
    spool_.Remove(item->number, /*was_sent=*/false);
  }
  DOWSE_TRY(shipment.sending);
  DOWSE_TRY(SendSamples(shipment));
  DOWSE_TRY(server_.Insert(shipment.dumps));
  for (const uint64_t number : shipment.numbers) spool_.Remove(number, /*was_sent=*/true);
  return loading;
}

// Once the daemon is ending, it goes on only briefly. The rest is sent after its next start.
Status Pusher::SendAll(const std::stop_token& stop) {
  if (!has_tables_) DOWSE_TRY(server_.CreateTables());
  has_tables_ = true;
  auto last_chance = std::chrono::steady_clock::now() + 5s;
  while (spool_.counts().dumps != 0) {
    const auto now = std::chrono::steady_clock::now();
    if (!stop.stop_requested()) last_chance = now + 5s;
    if (now > last_chance) break;
    DOWSE_TRY(SendSome());
  }
  return {};
}

void Pusher::Run(const std::stop_token& stop) {
  std::string trouble;
  std::chrono::milliseconds rest = 100ms;
  for (bool is_last = false; !is_last;) {
    is_last = stop.stop_requested();
    Status status;
    status.Update(Attempt([&] { status = SendAll(stop); }));
    if (!status.ok() && trouble != MessageOf(status))
      warn_(MessageOf(status) + ". Dumps wait on the disk");
    if (status.ok() && !trouble.empty()) note_("ClickHouse takes dumps again");
    trouble = MessageOf(status);
    // The server may come back empty.
    if (!status.ok()) has_tables_ = false, sent_stacks_.clear();
    rest = status.ok() ? 100ms : std::min<std::chrono::milliseconds>(2 * rest, 30s);
    std::unique_lock lock(mutex_);
    news_.wait_for(lock, stop, status.ok() ? 1h : rest,
                   [&] { return status.ok() && spool_.counts().dumps != 0; });
    if (status.ok()) news_.wait_for(lock, stop, kTimeToGather, [] { return false; });
  }
}

}  // namespace dowse::fleet
