#include "fleet/clickhouse.h"

#include <absl/strings/escaping.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_split.h>
#include <httplib.h>
#include <re2/re2.h>

#include "base/files.h"

namespace dowse::fleet {

Insertion::Insertion(std::string_view table)
    : statement_(fmt::format("INSERT INTO {} FORMAT JSONEachRow\n", table)),
      head_bytes_(statement_.size()) {}

void Insertion::Add(const Row& row) {
  statement_.append(row.dump(-1, ' ', false, Row::error_handler_t::replace)).append("\n");
}

Result<ClickHouse> ClickHouse::At(const std::string& url,
                                  const std::optional<std::string>& credentials_path,
                                  std::chrono::seconds patience) {
  ClickHouse server;
  std::string database;
  // The address is not repeated, since it may hold a password.
  if (!RE2::FullMatch(url, R"((https?://(?:[\w.-]+|\[[\da-fA-F:]+\])(?::\d{1,5})?)(?:/(\w*)/?)?)",
                      &server.origin_, &database))
    return Error(
        "give ClickHouse's address as http[s]://HOST:PORT[/DATABASE]. Credentials go in "
        "--credentials, or in DOWSE_CLICKHOUSE_USER and DOWSE_CLICKHOUSE_PASSWORD");
  std::pair user(EnvironmentVariable("DOWSE_CLICKHOUSE_USER", "default"),
                 EnvironmentVariable("DOWSE_CLICKHOUSE_PASSWORD"));
  if (credentials_path) {
    const auto line = ReadSecret(*credentials_path);
    DOWSE_TRY(line.status());
    if (line->find(':') == std::string::npos)
      return Error("{} must hold user:password", *credentials_path);
    user = absl::StrSplit(*line, absl::MaxSplits(':', 1));
  }
  server.path_ = "/?wait_end_of_query=1" + (database.empty() ? "" : "&database=" + database);
  server.client_ = std::make_shared<httplib::Client>(server.origin_);
  server.client_->set_basic_auth(user.first, user.second);
  server.client_->set_connection_timeout(std::min(patience, std::chrono::seconds(10)));
  server.client_->set_read_timeout(patience);
  server.client_->set_write_timeout(patience);
  return server;
}

Result<std::string> ClickHouse::Post(const std::string& body) const {
  httplib::Result reply = client_->Post(path_, body, "application/octet-stream");
  if (!reply)
    return Error("no answer from ClickHouse at {} ({} error)", origin_,
                 httplib::to_string(reply.error()));
  if (reply->status == 200) return std::move(reply->body);
  const bool wants_login = reply->status == 401 || reply->status == 403;
  return Error("ClickHouse at {} answers {}{}: {:.300}", origin_, reply->status,
               wants_login ? " (check --credentials)" : "",
               reply->body.substr(0, reply->body.find('\n')));
}

Status ClickHouse::CreateTables() const {
  std::string amounts;
  const Amounts none;
  ForEachColumn(none, [&](const char* name, double /*value*/) {
    amounts += fmt::format(", {} Float64", name);
  });
  const auto create = [this](const char* table, const std::string& columns, const char* engine,
                             const char* order) -> Status {
    // Asking first spares an account that may only insert the right to create.
    const auto exists = Post(fmt::format("EXISTS TABLE {}", table));
    if (!exists.ok() || exists->starts_with('1')) return exists.status();
    return Post(fmt::format("CREATE TABLE IF NOT EXISTS {} ({}) ENGINE = {} PARTITION BY "
                            "toYYYYMMDD(time) ORDER BY {}",
                            table, columns, engine, order))
        .status();
  };
  DOWSE_TRY(create("dowse_stacks", "time DateTime('UTC'), stack UInt64, frames String",
                   "ReplacingMergeTree", "stack"));
  DOWSE_TRY(create("dowse_samples",
                   "service String, time DateTime('UTC'), batch UInt64, stack UInt64" + amounts,
                   "MergeTree", "(service, time, batch, stack)"));
  // An account may have rights to the other three only. The pusher says so if that matters.
  create("dowse_replacements",
         "service String, time DateTime('UTC'), batch UInt64, stack UInt64, bytes Float64, "
         "variance Float64, blocks Float64",
         "MergeTree", "(service, time, batch, stack)")
      .IgnoreError();
  return create(
      "dowse_dumps",
      "service String, time DateTime('UTC'), time_ms UInt64, start_ms UInt64, batch UInt64, "
      "instance UInt64, number UInt32, host String, pid Int32, labels Array(String), "
      "has_ended UInt8, has_heap UInt8, period_ms UInt64, mean_interval UInt64, "
      "cpu_period_ns UInt64, dropped_records UInt64, was_interrupted UInt8",
      "MergeTree", "(service, time)");
}

Status ClickHouse::Insert(const Insertion& rows) const {
  return rows.empty() ? Status() : Post(rows.statement()).status();
}

Result<std::vector<Row>> ClickHouse::Select(const std::string& query) const {
  const auto text = Post(query + " FORMAT JSONEachRow");
  DOWSE_TRY(text.status());
  std::vector<Row> rows;
  for (const absl::string_view line : absl::StrSplit(*text, '\n', absl::SkipEmpty())) {
    if (!rows.emplace_back(
                 Row::parse(line.begin(), line.end(), nullptr, /*allow_exceptions=*/false))
             .is_object())
      return Error("{} does not answer as ClickHouse does", origin_);
  }
  return rows;
}

std::string ClickHouse::Literal(const std::string& text) {
  return fmt::format("unhex('{}')", absl::BytesToHexString(text));
}

uint64_t ClickHouse::NumberIn(const Row& value) {
  uint64_t number = 0;
  return value.is_string() && absl::SimpleAtoi(value.get<std::string>(), &number)
             ? number
             : value.get<uint64_t>();
}

}  // namespace dowse::fleet
