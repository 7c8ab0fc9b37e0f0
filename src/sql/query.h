// Runs one query on a copy of a capture in SQLite's memory. It can read, and nothing else.
#pragma once

#include <functional>
#include <span>
#include <string>
#include <vector>

#include "sql/tables.h"

namespace dowse::sql {

struct Receiver {
  std::function<void(const std::vector<std::string>&)> on_columns;
  std::function<Status(std::span<const Value>)> on_row;
};

Status Query(const analysis::Profile& profile, const std::string& text, const Receiver& receiver);

}  // namespace dowse::sql
