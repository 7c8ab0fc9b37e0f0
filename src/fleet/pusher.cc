#include "fleet/pusher.h"

#include <cstdlib>

#include "fleet/stack_text.h"

namespace dowse::fleet {
namespace {

using namespace std::chrono_literals;

constexpr uint64_t kSecondsInDay = 86'400;

// FNV-1a, which every host and release must agree on.
uint64_t IdOf(const std::string& frames) {
  uint64_t id = 0xcbf29ce484222325;
  for (const char byte : frames) id = (id ^ static_cast<uint8_t>(byte)) * 0x100000001b3;
  return id;
}

}  // namespace

Pusher::Pusher(ClickHouse server, Identity identity, const std::filesystem::path& folder,
               uint64_t most_bytes, std::function<void(const std::string&)> warn)
    : server_(std::move(server)),
      identity_(std::move(identity)),
      spool_(folder, most_bytes),
      warn_(std::move(warn)),
      thread_([this](const std::stop_token& stop) { Run(stop); }) {}

void Pusher::Take(const Source& source, const capture::Model& model, const ProcessDump& dump) {
  const capture::proto::Process& facts = dump.tally.facts;
  const bool has_ended = facts.end_ns() != 0;
  Row samples = Row::array();
  for (auto [stack, amounts] : dump.tally.stacks) {
    if (has_ended) amounts.ForgetLive();
    Row& sample = samples.emplace_back(Row{{"frames", TextOf(model, stack)}});
    ForEachColumn(amounts, [&](const char* name, double value) { sample[name] = value; });
  }
  const Row row{
      {"service", identity_.ServiceOf(source)},
      {"time", dump.unix_ns / 1'000'000'000},
      {"time_ms", dump.unix_ns / 1'000'000},
      {"instance", dump.tally.instance},
      {"number", dump.tally.dumps},
      {"host", identity_.host},
      {"pid", facts.pid()},
      {"labels", identity_.labels},
      {"has_ended", has_ended ? 1 : 0},
      {"has_heap",
       !model.start.ignores_heap() && facts.obstacle() == capture::proto::OBSTACLE_NONE ? 1 : 0},
      {"period_ms", source.dump_period_ns / 1'000'000},
      {"mean_interval", facts.mean_interval()},
      {"cpu_period_ns", model.start.cpu_period_ns()},
      {"dropped_records", facts.dropped_records() +
                              (facts.interruption() != capture::proto::INTERRUPTION_NONE ? 1 : 0)},
      {"samples", std::move(samples)}};
  if (const Status status = spool_.Add(row.dump(-1, ' ', false, Row::error_handler_t::replace));
      !status.ok())
    warn_(MessageOf(status));
  const std::lock_guard lock(mutex_);
  news_.notify_all();
}

Status Pusher::Send(Row dump) {
  const uint64_t day = dump.at("time").get<uint64_t>() / kSecondsInDay;
  if (std::exchange(day_, day) != day) sent_stacks_.clear();
  uint64_t batch = 0;
  arc4random_buf(&batch, sizeof batch);
  dump["batch"] = batch;
  std::vector<Row> samples = std::move(dump.at("samples").get_ref<Row::array_t&>());
  dump.erase("samples");
  std::vector<Row> stacks;
  for (Row& sample : samples) {
    const uint64_t stack = IdOf(sample.at("frames").get_ref<const std::string&>());
    if (sent_stacks_.insert(stack).second)
      stacks.push_back({{"time", dump["time"]}, {"stack", stack}, {"frames", sample["frames"]}});
    sample.erase("frames");
    sample.update(
        {{"service", dump["service"]}, {"time", dump["time"]}, {"batch", batch}, {"stack", stack}});
  }
  DOWSE_TRY(server_.Insert("dowse_stacks", stacks));
  DOWSE_TRY(server_.Insert("dowse_samples", samples));
  return server_.Insert("dowse_dumps", {std::move(dump)});
}

// Once the daemon is ending, it goes on only briefly. The rest is sent after its next start.
Status Pusher::SendAll(const std::stop_token& stop) {
  if (!has_tables_) DOWSE_TRY(server_.CreateTables());
  has_tables_ = true;
  auto last_chance = std::chrono::steady_clock::now() + 5s;
  while (const auto item = spool_.Oldest()) {
    const auto now = std::chrono::steady_clock::now();
    if (!stop.stop_requested()) last_chance = now + 5s;
    if (now > last_chance) break;
    try {
      DOWSE_TRY(Send(Row::parse(item->text)));
    } catch (const Row::exception&) {
      warn_("an unsent dump makes no sense, and is discarded");
    }
    spool_.Remove(item->number);
  }
  return {};
}

void Pusher::Run(const std::stop_token& stop) {
  std::string trouble;
  std::chrono::milliseconds rest = 100ms;
  for (bool is_last = false; !is_last;) {
    is_last = stop.stop_requested();
    const Status status = SendAll(stop);
    if (!status.ok() && trouble != MessageOf(status))
      warn_(MessageOf(status) + ". Dumps wait on the disk");
    trouble = MessageOf(status);
    // The server may come back empty.
    if (!status.ok()) has_tables_ = false, sent_stacks_.clear();
    rest = status.ok() ? 100ms : std::min<std::chrono::milliseconds>(2 * rest, 30s);
    std::unique_lock lock(mutex_);
    news_.wait_for(lock, stop, status.ok() ? 1h : rest,
                   [&] { return status.ok() && spool_.counts().dumps != 0; });
  }
}

}  // namespace dowse::fleet
