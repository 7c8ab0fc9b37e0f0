#include "symbols/function_names.h"

#include <dwarf.h>
#include <fmt/format.h>

#include <algorithm>
#include <string_view>
#include <utility>

#include "symbols/attributes.h"
#include "symbols/demangle.h"

namespace dowse::symbols {
namespace {

// The entry that stands inside the namespace or class.
Dwarf_Die DeclarationOf(Dwarf_Die die) {
  for (int hops = 0; hops < 8; ++hops) {
    Dwarf_Attribute link;
    Dwarf_Die target;
    if ((dwarf_attr(&die, DW_AT_abstract_origin, &link) == nullptr &&
         dwarf_attr(&die, DW_AT_specification, &link) == nullptr &&
         dwarf_attr(&die, DW_AT_signature, &link) == nullptr) ||
        dwarf_formref_die(&link, &target) == nullptr) {
      break;
    }
    die = target;
  }
  return die;
}

std::string_view OwnNameOf(Dwarf_Die die) {
  const char* name = TextOf(die, DW_AT_name);
  if (name == nullptr) name = TextOf(die = DeclarationOf(die), DW_AT_name);
  return name != nullptr ? name : "";
}

// Null unless it is mangled. In C it is only an internal alias, such as glibc's __GI___strdup.
const char* MangledNameOf(Dwarf_Die function) {
  const char* name = TextOf(function, DW_AT_linkage_name);
  if (name == nullptr) name = TextOf(function, DW_AT_MIPS_linkage_name);
  return name != nullptr && name[0] == '_' && (name[1] == 'Z' || name[1] == 'R') ? name : nullptr;
}

// GCC writes a lambda's members itself, where a mere unnamed class has the user's.
bool IsLambda(Dwarf_Die type) {
  Dwarf_Die member;
  for (int status = dwarf_child(&type, &member); status == 0;
       status = dwarf_siblingof(&member, &member)) {
    if (dwarf_tag(&member) != DW_TAG_subprogram) continue;
    const std::string_view name = OwnNameOf(member);
    if (name.ends_with("<lambda>") ||
        (name.starts_with("operator()") && dwarf_hasattr(&member, DW_AT_artificial) != 0))
      return true;
  }
  return false;
}

bool IsC(Dwarf_Die unit) {
  const int language = dwarf_srclang(&unit);
  return language == DW_LANG_C || language == DW_LANG_C89 || language == DW_LANG_C99 ||
         language == DW_LANG_C11;
}

}  // namespace

void FunctionNames::Index(Dwarf_Die parent, uint32_t scope, std::vector<uint32_t>& unnamed,
                          int depth) {
  Dwarf_Die die;
  if (depth > kDeepestNesting || dwarf_child(&parent, &die) != 0) return;
  do {
    const int tag = dwarf_tag(&die);
    if (tag == DW_TAG_lexical_block) Index(die, scope, unnamed, depth + 1);
    const bool is_type =
        tag == DW_TAG_class_type || tag == DW_TAG_structure_type || tag == DW_TAG_union_type;
    if (!is_type && tag != DW_TAG_subprogram && tag != DW_TAG_namespace && tag != DW_TAG_module)
      continue;
    if (scope != 0) scope_around_[die.addr] = scope;
    if (dwarf_haschildren(&die) <= 0 ||
        (tag == DW_TAG_subprogram && dwarf_hasattr(&die, DW_AT_declaration) != 0))
      continue;
    const bool is_unnamed = is_type && OwnNameOf(die).empty();
    if (is_unnamed) unnamed.push_back(scopes_.size());
    scopes_.push_back({die, 0, is_unnamed && IsLambda(die)});
    IndexScope(die, scopes_.size() - 1, depth + 1);
  } while (dwarf_siblingof(&die, &die) == 0);
}

// Lambdas are numbered in the order of the source, as they are in mangled names.
void FunctionNames::IndexScope(Dwarf_Die die, uint32_t scope, int depth) {
  std::vector<uint32_t> unnamed;
  Index(die, scope, unnamed, depth);
  std::ranges::stable_sort(unnamed, {}, [this](uint32_t type) {
    return std::pair(NumberOf(scopes_[type].die, DW_AT_decl_line, 0),
                     NumberOf(scopes_[type].die, DW_AT_decl_column, 0));
  });
  uint32_t lambdas = 0;
  uint32_t others = 0;
  for (const uint32_t type : unnamed)
    scopes_[type].number = ++(scopes_[type].is_lambda ? lambdas : others);
}

uint32_t FunctionNames::ScopeAround(Dwarf_Die die) {
  die = DeclarationOf(die);
  Dwarf_Die unit;
  if (dwarf_diecu(&die, &unit, nullptr, nullptr) == nullptr) return 0;
  if (indexed_units_.insert(unit.addr).second && !IsC(unit)) IndexScope(unit, 0, 0);
  const auto found = scope_around_.find(die.addr);
  return found != scope_around_.end() ? found->second : 0;
}

std::string FunctionNames::NameOf(Scope scope) {
  if (scope.number != 0)
    return fmt::format("{{{}#{}}}", scope.is_lambda ? "lambda" : "unnamed type", scope.number);
  const std::string_view name = OwnNameOf(scope.die);
  return std::string(name.empty() ? "(anonymous namespace)" : name);
}

std::string FunctionNames::Qualified(Dwarf_Die function) {
  std::string name(OwnNameOf(function));
  // The limit also ends a circle of declarations.
  for (uint32_t at = ScopeAround(function); at != 0 && name.size() <= kMaxNameBytes;) {
    const Scope scope = scopes_[at];
    Dwarf_Die die = scope.die;
    if (const char* mangled = dwarf_tag(&die) == DW_TAG_subprogram ? MangledNameOf(die) : nullptr)
      return fmt::format("{}::{}", Demangle(mangled), name);
    name.insert(0, NameOf(scope) + "::");
    at = ScopeAround(die);
  }
  return name;
}

// Rust's legacy mangling calls every closure {{closure}}, but its DWARF has {closure#1}.
std::string FunctionNames::WithClosureNumbers(std::string name, Dwarf_Die function) {
  for (size_t end = name.size(); name.find(kRustClosure) < end;) {
    std::string_view own = OwnNameOf(function);
    own = own.substr(0, own.find('<'));
    if (!own.starts_with('{') || !std::string_view(name).substr(0, end).ends_with(kRustClosure))
      break;
    end -= kRustClosure.size();
    name.replace(end, kRustClosure.size(), own);
    const uint32_t scope = ScopeAround(function);
    if (scope == 0 || end < 2) break;
    function = scopes_[scope].die;
    end -= 2;
  }
  return name;
}

std::string FunctionNames::Of(Dwarf_Die function, const std::string& symbol) {
  if (const char* mangled = MangledNameOf(function))
    return WithClosureNumbers(Demangle(mangled), function);
  if (OwnNameOf(function).empty() || symbol.find("::") != std::string::npos)
    return WithClosureNumbers(symbol, function);
  return Demangle(Qualified(function));
}

}  // namespace dowse::symbols
