// dowse sql
#include <absl/strings/str_join.h>

#include "cli/commands.h"
#include "cli/messages.h"
#include "cli/render/json.h"
#include "cli/render/page.h"
#include "sql/query.h"

namespace dowse::cli {
namespace {

constexpr size_t kLongestQuery = 1 << 20;

// Prints rows as they come, so a result may be of any size. Only a terminal's are aligned.
class RowPrinter {
 public:
  explicit RowPrinter(bool is_json) : is_json_(is_json) {}

  void SetColumns(const std::vector<std::string>& names) {
    for (const std::string& name : names) {
      std::string key = name;
      while (std::ranges::count(keys_, key) != 0) key += "_";
      keys_.push_back(key);
    }
    if (!is_json_)
      std::ranges::transform(names, std::back_inserter(rows_.emplace_back()), Printable);
    alignment_.assign(names.size(), 'l');
  }

  Status Add(std::span<const sql::Value> row) {
    constexpr size_t kRowsAtOnce = 1000;
    Json object;
    std::vector<std::string>& cells = rows_.emplace_back();
    for (size_t i = 0; i < row.size(); ++i) {
      Json value = std::visit([](auto given) { return Json(given); }, row[i]);
      if (is_json_) {
        object[keys_[i]] = std::move(value);
      } else if (value.is_number()) {
        alignment_[i] = 'r';
        cells.push_back(value.dump());
      } else {
        cells.push_back(value.is_null() ? "" : Printable(value.get<std::string>()));
      }
    }
    if (is_json_) cells.push_back((std::exchange(has_rows_, true) ? "," : "[") + Dump(object, -1));
    return rows_.size() == kRowsAtOnce ? Flush() : Status();
  }

  Status Finish() {
    if (is_json_) rows_.push_back({has_rows_ ? "]\n" : "[]\n"});
    return Flush();
  }

 private:
  Status Flush() {
    std::string text;
    if (!is_json_ && isatty(STDOUT_FILENO) != 0) {
      for (const std::string& line : LayOut(rows_, alignment_, SIZE_MAX))
        text.append(line).append("\n");
    } else {
      for (const auto& row : rows_)
        text.append(absl::StrJoin(row, "\t")).append(is_json_ ? "" : "\n");
    }
    rows_.clear();
    return Print(text);
  }

  bool is_json_;
  bool has_rows_ = false;
  std::vector<std::string> keys_;
  std::string alignment_;
  Rows rows_;
};

}  // namespace

Status Sql(const SqlArguments& arguments) {
  std::string query = arguments.query;
  if (query == "-" && !ReadUpTo(STDIN_FILENO, kLongestQuery + 1, query = ""))
    return SystemError("cannot read the query");
  if (query.size() > kLongestQuery) return Error("the query is longer than 1 MiB");
  if (query.find('\0') != std::string::npos) return Error("the query is not UTF-8 text");
  const auto model = capture::ReadCapture(arguments.file, capture::Detail::kEveryTick,
                                          arguments.interpreter_frames);
  DOWSE_TRY(model.status());
  const auto profile = analysis::ProfileOf(*model, {});
  DOWSE_TRY(profile.status());
  for (const analysis::Warning& warning : profile->warnings) {
    if (warning.AffectsTotals()) PrintWarning(warning.text);
  }
  RowPrinter printer(arguments.json);
  DOWSE_TRY(sql::Query(*profile, query,
                       {[&](const auto& names) { printer.SetColumns(names); },
                        [&](auto row) { return printer.Add(row); }}));
  return printer.Finish();
}

}  // namespace dowse::cli
