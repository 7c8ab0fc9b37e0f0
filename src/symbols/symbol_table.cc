#include "symbols/symbol_table.h"

#include <fmt/format.h>
#include <re2/re2.h>

#include <algorithm>
#include <utility>

#include "symbols/demangle.h"

namespace dowse::symbols {
namespace {

// Of several names for one function, people know the one with fewest underscores in front.
bool IsPlainer(std::string_view name, std::string_view other) {
  return std::pair(name.find_first_not_of('_'), name.size()) <
         std::pair(other.find_first_not_of('_'), other.size());
}

// For a closure in Rust's legacy mangling, or the function that a thread's closure is inlined into,
// the name up to the hash. Only that differs between them. Otherwise empty.
std::string_view ClosureKeyOf(std::string_view symbol) {
  for (const std::string_view end : {"closure$u7d$$u7d$17h", "__rust_begin_short_backtrace17h"}) {
    if (const size_t at = symbol.rfind(end); at != std::string_view::npos)
      return symbol.substr(0, at + end.size());
  }
  return {};
}

// For a function that may be private to its file, the name without a copy's suffix. Otherwise
// empty: a compiler's copies of one inline function are local symbols too.
std::string_view StaticKeyOf(std::string_view symbol) {
  static const RE2 kInternal(R"(_ZZ?(L|N(\d+[a-zA-Z_]\w*)?(L\d|12_GLOBAL__N_)))");
  const bool is_mangled = symbol.starts_with("_Z") || symbol.starts_with("_R");
  if (is_mangled && !kInternal.Match({symbol.data(), symbol.size()}, 0, symbol.size(),
                                     RE2::ANCHOR_START, nullptr, 0))
    return {};
  return symbol.substr(0, symbol.find_first_of(".@"));
}

// Linkers name an object file, or nothing, where the compiler has named no source.
bool IsSource(std::string_view file) { return !file.empty() && !file.ends_with(".o"); }

}  // namespace

void SymbolTable::Read(Dwfl_Module* module) {
  const int count = dwfl_module_getsymtab(module);
  const char* file = "";
  for (int i = 1; i < count; ++i) {
    GElf_Sym symbol;
    GElf_Addr address = 0;
    const char* name =
        dwfl_module_getsym_info(module, i, &symbol, &address, nullptr, nullptr, nullptr);
    if (name == nullptr) continue;
    const unsigned type = GELF_ST_TYPE(symbol.st_info);
    if (type == STT_FILE) file = IsSource(name) ? name : "";
    if (*name == '\0' || symbol.st_shndx == SHN_UNDEF || address == 0 || symbol.st_size == 0 ||
        (type != STT_FUNC && type != STT_GNU_IFUNC && type != STT_NOTYPE))
      continue;
    ranges_.Add(address, address + symbol.st_size, symbols_.size());
    symbols_.push_back({name, GELF_ST_BIND(symbol.st_info) == STB_LOCAL ? file : "", address});
  }
  ranges_.Sort();
}

const SymbolTable::Symbol* SymbolTable::Find(uint64_t address) const {
  const Symbol* best = nullptr;
  ranges_.Find(address, [&](uint32_t index) {
    if (best == nullptr || IsPlainer(symbols_[index].name, best->name)) best = &symbols_[index];
    return false;
  });
  return best;
}

std::string SymbolTable::NameAt(uint64_t address) const {
  const Symbol* symbol = Find(address);
  return symbol != nullptr ? Demangle(symbol->name) : "";
}

const std::vector<const SymbolTable::Symbol*>& SymbolTable::NamesakesOf(std::string_view key) {
  if (namesakes_.empty()) {
    for (const Symbol& symbol : symbols_) {
      std::string_view its_key = ClosureKeyOf(symbol.name);
      if (its_key.empty()) its_key = StaticKeyOf(symbol.name);
      if (!its_key.empty()) namesakes_[its_key].push_back(&symbol);
    }
    for (auto& [its_key, symbols] : namesakes_) std::ranges::sort(symbols, {}, &Symbol::address);
  }
  return namesakes_[key];
}

std::optional<Location> SymbolTable::Describe(uint64_t address) {
  const Symbol* symbol = Find(address);
  if (symbol == nullptr) return std::nullopt;
  Location location{Demangle(symbol->name), "", 0};
  if (const std::string_view closure = ClosureKeyOf(symbol->name); !closure.empty()) {
    const auto& all = NamesakesOf(closure);
    if (all.size() > 1)
      location.function += fmt::format("#{}", std::ranges::find(all, symbol) - all.begin() + 1);
  } else if (const std::string_view key = *symbol->file != '\0' ? StaticKeyOf(symbol->name) : "";
             !key.empty()) {
    // A global function's cold part is a local symbol, but no function of its own.
    const auto& all = NamesakesOf(key);
    const auto is_beside = [&](const Symbol* other) { return other->file == symbol->file; };
    const auto is_its_body = [&](const Symbol* other) {
      return is_beside(other) && other->name == key;
    };
    const auto is_global = [](const Symbol* other) { return *other->file == '\0'; };
    if (std::ranges::any_of(all, is_global) ? std::ranges::any_of(all, is_its_body)
                                            : !std::ranges::all_of(all, is_beside))
      location.file = symbol->file;
  }
  return location;
}

uint64_t SymbolTable::held_bytes() const {
  constexpr uint64_t kPerSymbol = 56;
  constexpr uint64_t kPerName = 80;
  return symbols_.size() * kPerSymbol + namesakes_.size() * kPerName;
}

}  // namespace dowse::symbols
