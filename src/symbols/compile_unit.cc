#include "symbols/compile_unit.h"

#include <dwarf.h>

#include <algorithm>
#include <filesystem>

#include "elf/sections.h"
#include "symbols/attributes.h"

namespace dowse::symbols {
namespace {

LineTable ReadLines(const DebugInfo& info, Dwarf_Die unit) {
  const std::string_view section = info.line_section;
  return {section.substr(std::min(NumberOf(unit, DW_AT_stmt_list, SIZE_MAX), section.size())),
          [&](uint64_t address) { return info.code.Contains(address); }};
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

// libdw has decompressed the sections by now.
DebugInfo::DebugInfo(Elf* elf) : code(elf) {
  for (const elf::Section& section : elf::SectionsOf(elf)) {
    const Elf_Data* data = section.IsDebug("line") ? elf_getdata(section.handle, nullptr) : nullptr;
    if (data != nullptr && data->d_buf != nullptr)
      line_section = {static_cast<const char*>(data->d_buf), data->d_size};
  }
}

CompileUnit::CompileUnit(DebugInfo& info, Dwarf_Die unit, Dwarf_Die contents)
    : info_(info), unit_(unit), lines_(ReadLines(info, unit)) {
  Index(contents, 0);
  functions_.Sort();
}

void CompileUnit::Index(Dwarf_Die parent, int depth) {
  Dwarf_Die die;
  if (depth > kDeepestNesting || dwarf_child(&parent, &die) != 0) return;
  do {
    const int tag = dwarf_tag(&die);
    if (tag == DW_TAG_subprogram) {
      if (dwarf_hasattr(&die, DW_AT_declaration) != 0) continue;
      ForEachRange(die, [&](uint64_t start, uint64_t end) {
        if (start < lines_.discarded_end() ? info_.code.MayBeFunction(start, end)
                                           : info_.code.Contains(start))
          functions_.Add(start, end, die);
      });
    } else if (tag != DW_TAG_lexical_block && tag != DW_TAG_namespace && tag != DW_TAG_class_type &&
               tag != DW_TAG_structure_type && tag != DW_TAG_union_type && tag != DW_TAG_module) {
      continue;
    }
    Index(die, depth + 1);
  } while (dwarf_siblingof(&die, &die) == 0);
}

std::string CompileUnit::PathOf(uint64_t file) {
  Dwarf_Files* files = nullptr;
  if (dwarf_getsrcfiles(&unit_, &files, nullptr) != 0) return "";
  const char* name = dwarf_filesrc(files, file, nullptr, nullptr);
  if (name == nullptr) return "";
  const char* directory = TextOf(unit_, DW_AT_comp_dir);
  const bool is_rooted = directory != nullptr && directory[0] == '/';
  return (std::filesystem::path(is_rooted ? directory : "") / name).lexically_normal();
}

std::vector<Location> CompileUnit::Describe(uint64_t address, const std::string& symbol) {
  const auto row = lines_.Find(address);
  if (!row) return {};
  std::vector<Location> locations{{symbol, PathOf(row->file), row->line}};
  functions_.Find(address, [&](Dwarf_Die function) {
    std::vector<Dwarf_Die> chain = InlinedCallsAt(function, address);
    for (size_t i = chain.size() - 1; i != 0; --i) {
      locations.back().function = info_.names.Of(chain[i], "");
      locations.push_back({"", PathOf(NumberOf(chain[i], DW_AT_call_file, SIZE_MAX)),
                           static_cast<uint32_t>(NumberOf(chain[i], DW_AT_call_line, 0))});
    }
    locations.back().function = info_.names.Of(function, symbol);
    return true;
  });
  return locations;
}

}  // namespace dowse::symbols
