#include "patching/inlining.h"

#include <dwarf.h>
#include <elfutils/libdw.h>

#include <algorithm>
#include <memory>

namespace dowse::patching {
namespace {

constexpr int kDeepestScope = 256;

// What a concrete function or an inlined copy is an instance of. Null if it stands alone.
void* OriginOf(Dwarf_Die die) {
  void* origin = nullptr;
  Dwarf_Attribute link;
  for (int left = 4; left != 0 && dwarf_attr(&die, DW_AT_abstract_origin, &link) != nullptr &&
                     dwarf_formref_die(&link, &die) != nullptr;
       --left)
    origin = die.addr;
  return origin;
}

template <typename Visit>
void ForEachDescendant(Dwarf_Die& parent, int tag, const Visit& visit, int depth = 0) {
  Dwarf_Die die;
  if (depth == kDeepestScope || dwarf_child(&parent, &die) != 0) return;
  do {
    if (dwarf_tag(&die) == tag) visit(die);
    ForEachDescendant(die, tag, visit, depth + 1);
  } while (dwarf_siblingof(&die, &die) == 0);
}

std::vector<Dwarf_Die> UnitsOf(Dwarf* dwarf) {
  std::vector<Dwarf_Die> units;
  Dwarf_CU* unit = nullptr;
  for (Dwarf_Die die; dwarf_get_units(dwarf, unit, &unit, nullptr, nullptr, &die, nullptr) == 0;)
    units.push_back(die);
  return units;
}

// GCC's name for what it compiles at link time.
bool IsFromLinker(Dwarf_Die& unit) {
  const char* name = dwarf_diename(&unit);
  return name != nullptr && std::string_view(name) == "<artificial>";
}

}  // namespace

Functions ClonesOf(const Module& module, const std::set<std::string_view>& names) {
  Functions clones;
  for (const Symbol& symbol : module.symbols()) {
    const size_t dot = symbol.name.find('.');
    if (dot != std::string_view::npos && names.contains(symbol.name.substr(0, dot)) &&
        symbol.name.find(".cold") == std::string_view::npos &&
        !symbol.name.ends_with(".localalias"))
      clones.insert(symbol.address);
  }
  return clones;
}

std::optional<uint64_t> FindOutsideCaller(Module& module, const Functions& internals,
                                          IsInside is_inside) {
  constexpr uint64_t kStep = 1 << 20;
  if (internals.empty()) return std::nullopt;
  Functions suspects;
  const auto look = [&](uint64_t address, uint64_t target) {
    if (target < *internals.begin() || target > *internals.rbegin() || !internals.contains(target))
      return;
    if (const auto function = module.FunctionAt(address)) suspects.insert(function->start);
  };
  for (const auto [start, end] : module.code_sections()) {
    for (uint64_t at = start; at < end; at += kStep) {
      const std::string code = module.Read({at, at + kStep + arch::kJumpBytes});
      if (code.empty()) break;
      arch::ForEachPossibleBranch(code, at, look);
    }
  }
  CallGraph graph(module);
  for (const uint64_t function : suspects) {
    const auto is_internal = [&](uint64_t callee) { return internals.contains(callee); };
    if (!is_inside(function) && std::ranges::any_of(graph.CalleesOf(function), is_internal))
      return function;
  }
  return std::nullopt;
}

std::optional<uint64_t> FindInlinedCopy(Module& module, const Functions& entries,
                                        IsInside is_inside) {
  if (module.DebugFile() == nullptr) return std::nullopt;
  const elf::ElfHandle elf = module.DebugFile()->OpenHandle();
  const std::unique_ptr<Dwarf, decltype(&dwarf_end)> dwarf(
      dwarf_begin_elf(elf.get(), DWARF_C_READ, nullptr), dwarf_end);
  if (dwarf == nullptr) return std::nullopt;

  // A function with an inlined copy has an origin that both refer to.
  std::vector<Dwarf_Die> units = UnitsOf(dwarf.get());
  std::set<void*> origins;
  std::set<void*> home_units;
  for (Dwarf_Die& unit : units) {
    const auto is_in = [&](Dwarf_Die& die) {
      return std::ranges::any_of(entries, [&](uint64_t at) { return dwarf_haspc(&die, at) == 1; });
    };
    if (!is_in(unit)) continue;
    home_units.insert(unit.addr);
    ForEachDescendant(unit, DW_TAG_subprogram, [&](Dwarf_Die& function) {
      if (OriginOf(function) != nullptr && is_in(function)) origins.insert(OriginOf(function));
    });
  }

  std::optional<uint64_t> found;
  for (Dwarf_Die& unit : units) {
    if (origins.empty() || found || (!home_units.contains(unit.addr) && !IsFromLinker(unit)))
      continue;
    ForEachDescendant(unit, DW_TAG_inlined_subroutine, [&](Dwarf_Die& copy) {
      Dwarf_Addr base = 0;
      Dwarf_Addr start = 0;
      Dwarf_Addr end = 0;
      if (!origins.contains(OriginOf(copy)) || dwarf_ranges(&copy, 0, &base, &start, &end) <= 0)
        return;
      const auto function = module.FunctionAt(start);
      if (function && !is_inside(function->start)) found = function->start;
    });
  }
  return found;
}

}  // namespace dowse::patching
