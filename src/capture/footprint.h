// Estimates of the memory that the writer's tables take.
#pragma once

#include <cstdint>

namespace dowse::capture {

// For Abseil's flat tables, which have a control byte for each slot.
template <typename HashTable>
uint64_t FootprintOf(const HashTable& table) {
  return table.capacity() * (sizeof(typename HashTable::value_type) + 1);
}

}  // namespace dowse::capture
