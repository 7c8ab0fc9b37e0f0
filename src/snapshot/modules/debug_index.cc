#include "snapshot/modules/debug_index.h"

#include <dwarf.h>

#include <algorithm>
#include <span>

#include "symbols/attributes.h"

namespace dowse::snapshot {
namespace {

template <typename Visit>
void ForEachChild(Dwarf_Die parent, Visit visit) {
  Dwarf_Die child;
  for (int end = dwarf_child(&parent, &child); end == 0; end = dwarf_siblingof(&child, &child))
    visit(child);
}

bool IsRecord(int tag) {
  return tag == DW_TAG_structure_type || tag == DW_TAG_class_type || tag == DW_TAG_union_type;
}

std::string OwnNameOf(Dwarf_Die die) {
  const char* name = dwarf_diename(&die);
  if (name != nullptr) return name;
  return dwarf_tag(&die) == DW_TAG_namespace ? "(anonymous namespace)" : "";
}

std::span<const Dwarf_Op> LocationOf(Dwarf_Die& die, Dwarf_Attribute& attribute, unsigned name,
                                     uint64_t pc) {
  Dwarf_Op* operations = nullptr;
  size_t count = 0;
  if (dwarf_attr(&die, name, &attribute) == nullptr ||
      dwarf_getlocation_addr(&attribute, pc, &operations, &count, 1) != 1)
    return {};
  return {operations, count};
}

// For one operation that names a register, or an offset from one.
std::optional<uint64_t> RegisterPlusOffset(const Dwarf_Op& operation,
                                           const unwind::Registers& registers) {
  if (operation.atom >= DW_OP_reg0 && operation.atom <= DW_OP_reg31)
    return registers.Get(operation.atom - DW_OP_reg0);
  if (operation.atom < DW_OP_breg0 || operation.atom > DW_OP_breg31) return std::nullopt;
  const auto base = registers.Get(operation.atom - DW_OP_breg0);
  return base ? std::optional(*base + operation.number) : std::nullopt;
}

class LocalFinder {
 public:
  LocalFinder(uint64_t pc, const unwind::Registers& registers, std::optional<uint64_t> base)
      : pc_(pc), registers_(registers), base_(base) {}

  void Search(Dwarf_Die scope, int depth) {
    ForEachChild(scope, [&](Dwarf_Die child) {
      const int tag = dwarf_tag(&child);
      if (tag == DW_TAG_variable || tag == DW_TAG_formal_parameter) Add(child);
      if ((tag == DW_TAG_lexical_block || tag == DW_TAG_inlined_subroutine) &&
          depth < symbols::kDeepestNesting && dwarf_haspc(&child, pc_) == 1)
        Search(child, depth + 1);
    });
  }

  std::vector<DebugIndex::Local> locals;

 private:
  void Add(Dwarf_Die variable) {
    Dwarf_Attribute attribute;
    const auto location = LocationOf(variable, attribute, DW_AT_location, pc_);
    const auto type = Referenced(variable, DW_AT_type);
    const char* name = symbols::TextOf(variable, DW_AT_name);
    if (location.size() != 1 || !type || name == nullptr) return;
    const Dwarf_Op& where = location[0];
    if (where.atom >= DW_OP_reg0 && where.atom <= DW_OP_reg31) {
      locals.push_back({name, *type, 0, static_cast<unsigned>(where.atom - DW_OP_reg0)});
    } else if (where.atom == DW_OP_fbreg && base_) {
      locals.push_back({name, *type, *base_ + where.number, UINT32_MAX});
    } else if (const auto address = RegisterPlusOffset(where, registers_)) {
      locals.push_back({name, *type, *address, UINT32_MAX});
    }
  }

  uint64_t pc_;
  const unwind::Registers& registers_;
  std::optional<uint64_t> base_;
};

}  // namespace

std::optional<Dwarf_Die> Referenced(Dwarf_Die die, unsigned attribute) {
  Dwarf_Attribute found;
  if (dwarf_formref_die(dwarf_attr_integrate(&die, attribute, &found), &die) == nullptr)
    return std::nullopt;
  return die;
}

DebugIndex::DebugIndex(Dwarf* dwarf, uint64_t bias) : bias_(bias) {
  for (Dwarf* file : {dwarf, dwarf_getalt(dwarf)}) {
    Dwarf_Die unit;
    Dwarf_Die split;
    uint8_t type = 0;
    for (Dwarf_CU* handle = nullptr;
         dwarf_get_units(file, handle, &handle, nullptr, &type, &unit, &split) == 0;)
      ReadScope(type == DW_UT_skeleton && split.addr != nullptr ? split : unit, "", 0);
  }
  functions_.Sort();
}

void DebugIndex::ReadScope(Dwarf_Die scope, const std::string& prefix, int depth) {
  if (depth == symbols::kDeepestNesting) return;
  ForEachChild(scope, [&](Dwarf_Die child) {
    const int tag = dwarf_tag(&child);
    if (tag == DW_TAG_variable) {
      ReadVariable(child);
    } else if (tag == DW_TAG_namespace) {
      ReadScope(child, prefix + OwnNameOf(child) + "::", depth + 1);
    } else if (tag == DW_TAG_subprogram && dwarf_hasattr(&child, DW_AT_declaration) == 0) {
      symbols::ForEachRange(child, [&](uint64_t start, uint64_t end) {
        if (start != 0) functions_.Add(start, end, child);
      });
      ForEachChild(child, [&](Dwarf_Die inner) {
        if (dwarf_tag(&inner) == DW_TAG_variable) ReadVariable(inner);
      });
    } else if (IsRecord(tag) && dwarf_hasattr(&child, DW_AT_declaration) == 0) {
      // A nested class may be defined apart from its declaration.
      const auto declaration = Referenced(child, DW_AT_specification);
      const std::string name =
          declaration ? QualifiedName(*declaration) : prefix + OwnNameOf(child);
      const auto [entry, is_new] = records_.try_emplace(name, child);
      if (entry->second && dwarf_bytesize(&*entry->second) != dwarf_bytesize(&child))
        entry->second.reset();
      if (is_new) ReadScope(child, name + "::", depth + 1);
    }
  });
}

void DebugIndex::ReadVariable(Dwarf_Die variable) {
  Dwarf_Attribute attribute;
  Dwarf_Op* location = nullptr;
  size_t count = 0;
  if (dwarf_attr(&variable, DW_AT_location, &attribute) == nullptr ||
      dwarf_getlocation(&attribute, &location, &count) != 0 || count == 0 || count > 2)
    return;
  uint64_t value = location[0].number;
  const unsigned first = location[0].atom;
  const bool is_indexed = first == DW_OP_addrx || first == DW_OP_GNU_addr_index;
  if (Dwarf_Attribute indexed;
      is_indexed && (dwarf_getlocation_attr(&attribute, location, &indexed) != 0 ||
                     dwarf_formaddr(&indexed, &value) != 0))
    return;
  if (count == 1 && (first == DW_OP_addr || is_indexed))
    globals_.try_emplace(bias_ + value, variable);
  if (count == 2 && (location[1].atom == DW_OP_form_tls_address ||
                     location[1].atom == DW_OP_GNU_push_tls_address))
    thread_locals_.try_emplace(value, variable);
}

std::optional<Dwarf_Die> DebugIndex::OfGlobalAt(uint64_t address) const {
  const auto found = globals_.find(address);
  return found != globals_.end() ? Referenced(found->second, DW_AT_type) : std::nullopt;
}

std::optional<Dwarf_Die> DebugIndex::OfThreadLocalAt(uint64_t offset) const {
  const auto found = thread_locals_.find(offset);
  return found != thread_locals_.end() ? Referenced(found->second, DW_AT_type) : std::nullopt;
}

std::optional<Dwarf_Die> DebugIndex::RecordNamed(const std::string& qualified_name) const {
  const auto found = records_.find(qualified_name);
  return found != records_.end() && !qualified_name.empty() ? found->second : std::nullopt;
}

std::vector<DebugIndex::Local> DebugIndex::LocalsAt(uint64_t pc, const unwind::Registers& registers,
                                                    uint64_t frame_address) const {
  std::vector<Local> locals;
  functions_.Find(pc - bias_, [&](Dwarf_Die function) {
    Dwarf_Attribute attribute;
    const auto base = LocationOf(function, attribute, DW_AT_frame_base, pc - bias_);
    if (base.size() != 1) return false;
    LocalFinder finder(pc - bias_, registers,
                       base[0].atom == DW_OP_call_frame_cfa
                           ? frame_address
                           : RegisterPlusOffset(base[0], registers));
    finder.Search(function, 0);
    locals = std::move(finder.locals);
    return true;
  });
  return locals;
}

// An entry has no link to its parent, but lies between that and the parent's next sibling.
std::string DebugIndex::QualifiedName(Dwarf_Die die) {
  std::string name = OwnNameOf(die = Referenced(die, DW_AT_specification).value_or(die));
  std::string prefix;
  Dwarf_Die scope;
  if (name.empty() || dwarf_diecu(&die, &scope, nullptr, nullptr) == nullptr) return name;
  for (int depth = 0; depth < symbols::kDeepestNesting; ++depth) {
    std::vector<Dwarf_Die>& children = scopes_in_[scope.addr];
    if (children.empty()) ForEachChild(scope, [&](Dwarf_Die child) { children.push_back(child); });
    const auto after = std::ranges::upper_bound(children, die.addr, {}, &Dwarf_Die::addr);
    if (after == children.begin() || (scope = after[-1]).addr == die.addr) break;
    if (IsRecord(dwarf_tag(&scope)) || dwarf_tag(&scope) == DW_TAG_namespace)
      prefix += OwnNameOf(scope) + "::";
  }
  return prefix + name;
}

}  // namespace dowse::snapshot
