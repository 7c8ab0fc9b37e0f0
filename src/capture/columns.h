// Checks on the columns of a capture's tables.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <numeric>

namespace dowse::capture {

inline bool IsSane(double value) { return std::abs(value) < 1e36; }

template <typename Column>
bool FitsRows(const Column& column, int rows, bool may_be_empty = false) {
  return (column.size() == rows || (may_be_empty && column.empty())) &&
         std::ranges::all_of(column, IsSane);
}

template <typename Column>
typename Column::value_type ValueOrZero(const Column& column, int row) {
  return row < column.size() ? column[row] : 0;
}

template <typename Column>
uint64_t SumOf(const Column& column) {
  return std::accumulate(column.begin(), column.end(), uint64_t{0});
}

}  // namespace dowse::capture
