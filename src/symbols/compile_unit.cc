#include "symbols/compile_unit.h"

#include <dwarf.h>

#include <filesystem>
#include <utility>

#include "symbols/demangle.h"

namespace dowse::symbols {
namespace {

constexpr int kDeepestNesting = 256;

const char* TextOf(Dwarf_Die& die, unsigned name) {
  Dwarf_Attribute attribute;
  return dwarf_formstring(dwarf_attr_integrate(&die, name, &attribute));
}

Dwarf_Word NumberOf(Dwarf_Die& die, unsigned name, Dwarf_Word otherwise) {
  Dwarf_Attribute attribute;
  Dwarf_Word value = 0;
  return dwarf_formudata(dwarf_attr(&die, name, &attribute), &value) == 0 ? value : otherwise;
}

// The entry that stands inside the function's namespace or class.
Dwarf_Die DeclarationOf(Dwarf_Die die) {
  for (int hops = 0; hops < 8; ++hops) {
    Dwarf_Attribute link;
    Dwarf_Die target;
    if ((dwarf_attr(&die, DW_AT_abstract_origin, &link) == nullptr &&
         dwarf_attr(&die, DW_AT_specification, &link) == nullptr) ||
        dwarf_formref_die(&link, &target) == nullptr) {
      break;
    }
    die = target;
  }
  return die;
}

// Outermost first, starting with `function` itself.
std::vector<Dwarf_Die> InlinedCallsAt(Dwarf_Die function, uint64_t address) {
  std::vector<Dwarf_Die> chain{function};
  Dwarf_Die child;
  int status = dwarf_child(&function, &child);
  while (status == 0 && chain.size() < kDeepestNesting) {
    const int tag = dwarf_tag(&child);
    const bool holds_code = tag == DW_TAG_inlined_subroutine || tag == DW_TAG_lexical_block;
    if (holds_code && dwarf_haspc(&child, address) == 1) {
      if (tag == DW_TAG_inlined_subroutine) chain.push_back(child);
      Dwarf_Die parent = child;
      status = dwarf_child(&parent, &child);
    } else {
      status = dwarf_siblingof(&child, &child);
    }
  }
  return chain;
}

}  // namespace

void CompileUnit::Index(Dwarf_Die parent, uint32_t scope, int depth) {
  Dwarf_Die die;
  if (depth > kDeepestNesting || dwarf_child(&parent, &die) != 0) return;
  do {
    const int tag = dwarf_tag(&die);
    const char* unnamed = "{lambda}";
    if (tag == DW_TAG_subprogram) {
      if (scope != 0) scope_of_function_[die.addr] = scope;
      if (dwarf_hasattr(&die, DW_AT_declaration) != 0) continue;
      ForEachRange(die, [&](uint64_t start, uint64_t end) { functions_.Add(start, end, die); });
    } else if (tag == DW_TAG_lexical_block) {
      Index(die, scope, depth + 1);
      continue;
    } else if (tag == DW_TAG_namespace) {
      unnamed = "(anonymous namespace)";
    } else if (tag != DW_TAG_class_type && tag != DW_TAG_structure_type &&
               tag != DW_TAG_union_type && tag != DW_TAG_module) {
      continue;
    }
    if (dwarf_haschildren(&die) > 0) {
      const char* name = dwarf_diename(&die);
      scopes_.push_back({name != nullptr ? name : unnamed, scope});
      Index(die, scopes_.size() - 1, depth + 1);
    }
  } while (dwarf_siblingof(&die, &die) == 0);
}

std::string CompileUnit::NameOf(Dwarf_Die function, const std::string& symbol) {
  const char* linkage = TextOf(function, DW_AT_linkage_name);
  if (linkage == nullptr) linkage = TextOf(function, DW_AT_MIPS_linkage_name);
  // In C a linkage name is only an internal alias, such as glibc's __GI___strdup.
  if (linkage != nullptr && linkage[0] == '_' && (linkage[1] == 'Z' || linkage[1] == 'R')) {
    return Demangle(linkage);
  }
  const char* name = TextOf(function, DW_AT_name);
  if (name == nullptr || symbol.find("::") != std::string::npos) return symbol;

  // GCC gives no linkage name to a function that other files cannot see.
  std::string qualified = name;
  const auto found = scope_of_function_.find(DeclarationOf(function).addr);
  for (uint32_t scope = found != scope_of_function_.end() ? found->second : 0; scope != 0;
       scope = scopes_[scope].parent) {
    qualified.insert(0, std::string(scopes_[scope].name) + "::");
  }
  return Demangle(qualified);
}

std::string CompileUnit::FullPath(const char* file) {
  if (file == nullptr) return "";
  const char* directory = TextOf(unit_, DW_AT_comp_dir);
  const bool is_rooted = directory != nullptr && directory[0] == '/';
  return (std::filesystem::path(is_rooted ? directory : "") / file).lexically_normal();
}

Location CompileUnit::CallSiteOf(Dwarf_Die inlined) {
  Dwarf_Files* files = nullptr;
  if (dwarf_getsrcfiles(&unit_, &files, nullptr) != 0) return {};
  const char* file =
      dwarf_filesrc(files, NumberOf(inlined, DW_AT_call_file, SIZE_MAX), nullptr, nullptr);
  return {"", FullPath(file), static_cast<uint32_t>(NumberOf(inlined, DW_AT_call_line, 0))};
}

std::vector<Location> CompileUnit::Describe(uint64_t address, const std::string& symbol) {
  if (!std::exchange(indexed_, true)) {
    Index(contents_, 0, 0);
    functions_.Sort();
  }
  std::vector<Location> locations{{symbol, "", 0}};
  if (Dwarf_Line* line = dwarf_getsrc_die(&unit_, address)) {
    int number = 0;
    dwarf_lineno(line, &number);
    locations[0].file = FullPath(dwarf_linesrc(line, nullptr, nullptr));
    locations[0].line = number;
  }
  functions_.Find(address, [&](Dwarf_Die function) {
    const std::vector<Dwarf_Die> chain = InlinedCallsAt(function, address);
    for (size_t i = chain.size() - 1; i != 0; --i) {
      locations.back().function = NameOf(chain[i], "");
      locations.push_back(CallSiteOf(chain[i]));
    }
    locations.back().function = NameOf(function, symbol);
    return true;
  });
  return locations;
}

}  // namespace dowse::symbols
