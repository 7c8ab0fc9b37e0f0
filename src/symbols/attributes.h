// The attributes of a DWARF entry.
#pragma once

#include <elfutils/libdw.h>

#include <cstddef>

namespace dowse::symbols {

// Null if neither the entry nor its declaration has it.
inline const char* TextOf(Dwarf_Die& die, unsigned name) {
  Dwarf_Attribute attribute;
  return dwarf_formstring(dwarf_attr_integrate(&die, name, &attribute));
}

inline Dwarf_Word NumberOf(Dwarf_Die& die, unsigned name, Dwarf_Word otherwise) {
  Dwarf_Attribute attribute;
  Dwarf_Word value = 0;
  return dwarf_formudata(dwarf_attr(&die, name, &attribute), &value) == 0 ? value : otherwise;
}

// Calls visit(start, end) for each range of code that the entry covers.
template <typename Visit>
void ForEachRange(Dwarf_Die& die, Visit visit) {
  Dwarf_Addr base = 0;
  Dwarf_Addr start = 0;
  Dwarf_Addr end = 0;
  for (ptrdiff_t at = 0; (at = dwarf_ranges(&die, at, &base, &start, &end)) > 0;) visit(start, end);
}

// Deeper entries are ignored, so that damaged DWARF cannot exhaust the stack.
inline constexpr int kDeepestNesting = 256;

}  // namespace dowse::symbols
