// A capture's SQL tables. docs/sql.md describes them, and scripts rely on them.
#pragma once

#include <cstdint>
#include <functional>
#include <initializer_list>
#include <span>
#include <string_view>
#include <variant>

#include "analysis/profile/profile.h"

namespace dowse::sql {

using Value = std::variant<std::nullptr_t, int64_t, double, std::string_view>;
using AddRow = std::function<void(std::initializer_list<Value>)>;

struct TableKind {
  std::string_view name;
  std::string_view columns;
  void (*fill)(const analysis::Profile&, const AddRow&);  // It needs Detail::kEveryTick.
};

std::span<const TableKind> Tables();

}  // namespace dowse::sql
