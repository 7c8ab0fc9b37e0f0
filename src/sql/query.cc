#include "sql/query.h"

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/str_join.h>
#include <sqlite3.h>

#include <algorithm>
#include <memory>

namespace dowse::sql {
namespace {

using Statement = std::unique_ptr<sqlite3_stmt, decltype(&sqlite3_finalize)>;

class Database {
 public:
  Database() {
    // A database without a name moves to a temporary file once it outgrows its cache.
    sqlite3_open("", &handle_);
    Execute("PRAGMA journal_mode = OFF; PRAGMA cache_size = -16384");
    for (const TableKind& table : Tables())
      Execute(fmt::format("CREATE TABLE {}({})", table.name, table.columns));
  }
  Database(const Database&) = delete;
  Database& operator=(const Database&) = delete;
  ~Database() { sqlite3_close(handle_); }

  Result<Statement> PrepareQuery(const std::string& text) {
    sqlite3_set_authorizer(handle_, Authorize, nullptr);
    const char* rest = nullptr;
    Statement query = Prepare(text.c_str(), &rest);
    if (query == nullptr)
      return sqlite3_errcode(handle_) == SQLITE_OK ? Error("the query is empty") : Failure();
    if (sqlite3_stmt_readonly(query.get()) == 0) return ReadOnly();
    if (Prepare(rest, nullptr) != nullptr || sqlite3_errcode(handle_) != SQLITE_OK)
      return Error("give one SQL statement at a time");
    sqlite3_set_authorizer(handle_, nullptr, nullptr);
    return query;
  }

  // Only the tables that the query names. The authorizer is not told of all that a join reads.
  Status Fill(const analysis::Profile& profile, const std::string& query) {
    const std::string words = absl::AsciiStrToLower(query);
    Execute("BEGIN");
    bool is_sound = true;
    for (const TableKind& table : Tables()) {
      if (words.find(table.name) == std::string::npos) continue;
      const std::vector<std::string> marks(std::ranges::count(table.columns, ',') + 1, "?");
      const Statement insert = Prepare(
          fmt::format("INSERT INTO {} VALUES({})", table.name, absl::StrJoin(marks, ",")).c_str(),
          nullptr);
      table.fill(profile, [&](std::initializer_list<Value> row) {
        int column = 0;
        for (const Value& value : row) Bind(insert.get(), ++column, value);
        is_sound = is_sound && sqlite3_step(insert.get()) == SQLITE_DONE;
        sqlite3_reset(insert.get());
      });
      if (!is_sound)
        return Error("the table {} does not fit in the folder for temporary files; set TMPDIR",
                     table.name);
    }
    Execute("CREATE INDEX frames_by_id ON frames(id); COMMIT");
    return {};
  }

  Status Failure() const {
    const std::string message = sqlite3_errmsg(handle_);
    if (sqlite3_errcode(handle_) == SQLITE_AUTH) return ReadOnly();
    if (!message.starts_with("no such table")) return Error("SQL: {}", message);
    return Error("SQL: {}; there are {}", message,
                 absl::StrJoin(Tables(), ", ", [](std::string* out, const TableKind& table) {
                   out->append(table.name);
                 }));
  }

 private:
  static Status ReadOnly() { return Error("SQL can only read a capture; use SELECT"); }

  static int Authorize(void* /*context*/, int action, const char* first, const char* /*second*/,
                       const char* /*database*/, const char* /*trigger*/) {
    // Table-valued functions, such as json_each, declare themselves in the schema.
    const bool is_allowed =
        action == SQLITE_READ || action == SQLITE_SELECT || action == SQLITE_FUNCTION ||
        action == SQLITE_RECURSIVE ||
        (action == SQLITE_UPDATE && absl::StartsWith(first, "sqlite_")) ||
        (action == SQLITE_PRAGMA && absl::EqualsIgnoreCase(first, "table_info"));
    return is_allowed ? SQLITE_OK : SQLITE_DENY;
  }

  static void Bind(sqlite3_stmt* insert, int column, const Value& value) {
    if (const auto* text = std::get_if<std::string_view>(&value)) {
      sqlite3_bind_text64(insert, column, text->data(), text->size(), SQLITE_STATIC, SQLITE_UTF8);
    } else if (const auto* integer = std::get_if<int64_t>(&value)) {
      sqlite3_bind_int64(insert, column, *integer);
    } else if (const auto* real = std::get_if<double>(&value)) {
      sqlite3_bind_double(insert, column, *real);
    } else {
      sqlite3_bind_null(insert, column);
    }
  }

  Statement Prepare(const char* text, const char** rest) {
    sqlite3_stmt* statement = nullptr;
    sqlite3_prepare_v2(handle_, text, -1, &statement, rest);
    return {statement, sqlite3_finalize};
  }

  void Execute(const std::string& text) {
    sqlite3_exec(handle_, text.c_str(), nullptr, nullptr, nullptr);
  }

  sqlite3* handle_ = nullptr;
};

Value ValueOf(sqlite3_stmt* query, int column) {
  switch (sqlite3_column_type(query, column)) {
    case SQLITE_NULL:
      return nullptr;
    case SQLITE_INTEGER:
      return int64_t{sqlite3_column_int64(query, column)};
    case SQLITE_FLOAT:
      return sqlite3_column_double(query, column);
    default: {
      const auto* bytes = reinterpret_cast<const char*>(sqlite3_column_text(query, column));
      return std::string_view(bytes, sqlite3_column_bytes(query, column));
    }
  }
}

}  // namespace

Status Query(const analysis::Profile& profile, const std::string& text, const Receiver& receiver) {
  Database database;
  const auto query = database.PrepareQuery(text);
  DOWSE_TRY(query.status());
  DOWSE_TRY(database.Fill(profile, text));
  std::vector<std::string> columns(sqlite3_column_count(query->get()));
  for (int i = 0; i < std::ssize(columns); ++i) columns[i] = sqlite3_column_name(query->get(), i);
  receiver.on_columns(columns);
  std::vector<Value> row(columns.size());
  int outcome = 0;
  while ((outcome = sqlite3_step(query->get())) == SQLITE_ROW) {
    for (int i = 0; i < std::ssize(row); ++i) row[i] = ValueOf(query->get(), i);
    DOWSE_TRY(receiver.on_row(row));
  }
  return outcome == SQLITE_DONE ? Status() : database.Failure();
}

}  // namespace dowse::sql
