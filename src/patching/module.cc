#include "patching/module.h"

#include <elfutils/libdwelf.h>

#include <algorithm>

#include "elf/function_starts.h"
#include "elf/sections.h"
#include "symbols/debug_search.h"

namespace dowse::patching {
namespace {

constexpr uint64_t kLongestFunction = 1 << 20;

std::string_view WithoutLinkersSuffix(std::string_view name) {
  const size_t dot = name.find_first_of(".@");
  const std::string_view rest = name.substr(std::min(dot, name.size()));
  const bool is_only_renamed =
      rest.starts_with('@') || ((rest.starts_with(".lto_priv.") || rest.starts_with(".llvm.")) &&
                                std::ranges::count(rest, '.') == 2);
  return is_only_renamed ? name.substr(0, dot) : name;
}

std::string_view LibraryNameIn(Elf* elf, const elf::Section& dynamic) {
  Elf_Data* entries = elf_getdata(dynamic.handle, nullptr);
  GElf_Dyn entry;
  for (int i = 0; gelf_getdyn(entries, i, &entry) != nullptr; ++i) {
    if (entry.d_tag != DT_SONAME) continue;
    if (const char* name = elf_strptr(elf, dynamic.header.sh_link, entry.d_un.d_val)) return name;
  }
  return {};
}

}  // namespace

Module::Module(std::shared_ptr<const elf::Binary> file, bool is_executable)
    : file_(std::move(file)), is_executable_(is_executable), elf_(file_->OpenHandle()) {
  for (const elf::Section& section : elf::SectionsOf(elf_.get())) {
    const GElf_Shdr& header = section.header;
    has_thread_locals_ |= (header.sh_flags & SHF_TLS) != 0;
    has_dwarf_ |= section.IsDebug("info");
    if (header.sh_type == SHT_DYNAMIC) library_name_ = LibraryNameIn(elf_.get(), section);
    if ((header.sh_flags & SHF_EXECINSTR) == 0 || section.name.find("plt") != std::string::npos)
      continue;
    code_sections_.push_back({header.sh_addr, header.sh_addr + header.sh_size});
    code_offsets_.push_back(header.sh_offset);
  }
  ReadSymbols(elf_.get(), SHT_DYNSYM);
}

bool Module::ReadSymbols(Elf* elf, uint32_t table_type) {
  const std::vector<elf::Section> sections = elf::SectionsOf(elf);
  const auto table = std::ranges::find(sections, table_type,
                                       [](const auto& section) { return section.header.sh_type; });
  if (table == sections.end()) return false;
  Elf_Data* data = elf_getdata(table->handle, nullptr);
  GElf_Sym symbol;
  for (int i = 0; gelf_getsym(data, i, &symbol) != nullptr; ++i) {
    const char* name = elf_strptr(elf, table->header.sh_link, symbol.st_name);
    if (name == nullptr) continue;
    if (symbol.st_shndx == SHN_UNDEF) {
      imports_madvise_ |= std::string_view(name) == "madvise";
    } else if (GELF_ST_TYPE(symbol.st_info) == STT_FUNC) {
      symbols_.push_back({WithoutLinkersSuffix(name), symbol.st_value, table_type == SHT_DYNSYM});
      // Of namesakes, an exported one counts, or else a global one. Those come last.
      size_t& known = by_name_.try_emplace(symbols_.back().name, symbols_.size() - 1).first->second;
      if (!symbols_[known].is_exported) known = symbols_.size() - 1;
    }
  }
  return true;
}

bool Module::MayHoldAllocator() const {
  return (has_thread_locals_ && imports_madvise_) ||
         std::ranges::any_of(wire::kAllocatorMarks,
                             [this](const char* name) { return Exports(name); });
}

void Module::ReadAllSymbols() {
  is_stripped_ = !ReadSymbols(elf_.get(), SHT_SYMTAB);
  if (!is_stripped_ || DebugFile() == nullptr) return;
  debug_elf_ = DebugFile()->OpenHandle();
  is_stripped_ = !ReadSymbols(debug_elf_.get(), SHT_SYMTAB);
}

const Symbol* Module::Find(std::string_view name) const {
  const auto found = by_name_.find(name);
  return found != by_name_.end() ? &symbols_[found->second] : nullptr;
}

bool Module::Exports(std::string_view name) const {
  return Find(name) != nullptr && Find(name)->is_exported;
}

std::string_view Module::SymbolAt(uint64_t function) const {
  const auto found = std::ranges::find(symbols_, function, &Symbol::address);
  return found != symbols_.end() ? found->name : "";
}

const elf::Binary* Module::DebugFile() {
  if (has_dwarf_) return file_.get();
  if (!debug_file_) {
    GElf_Word crc = 0;
    const char* name = dwelf_elf_gnu_debuglink(elf_.get(), &crc);
    debug_file_ =
        symbols::FindDebugFile({file_->build_id(), file_->path(), name != nullptr ? name : "", crc},
                               {}, symbols::Reach::kLocalFiles);
  }
  return debug_file_->get();
}

std::optional<Range> Module::FunctionAt(uint64_t address) {
  if (starts_.empty()) {
    starts_ = elf::ReadFunctionStarts(elf_.get());
    for (const Symbol& symbol : symbols_) starts_.push_back(symbol.address);
    for (const auto [start, end] : code_sections_) starts_.insert(starts_.end(), {start, end});
    std::ranges::sort(starts_);
  }
  const auto holds_it = [address](Range code) {
    return code.start <= address && address < code.end;
  };
  if (std::ranges::none_of(code_sections_, holds_it)) return std::nullopt;
  const auto after = std::ranges::upper_bound(starts_, address);
  return Range{after[-1], *after};
}

std::string Module::Read(Range code) const {
  for (size_t i = 0; i < code_sections_.size(); ++i) {
    const auto [start, end] = code_sections_[i];
    if (code.start < start || code.start >= end) continue;
    std::string bytes(std::min(code.end, end) - code.start, '\0');
    const auto offset = static_cast<off_t>(code.start - start + code_offsets_[i]);
    bytes.resize(std::max<ssize_t>(pread(file_->fd(), bytes.data(), bytes.size(), offset), 0));
    return bytes;
  }
  return {};
}

arch::Decoder& Module::decoder() { return decoder_ ? *decoder_ : decoder_.emplace(); }

void Module::ForEachInstruction(Range code,
                                absl::FunctionRef<void(const arch::Instruction&)> visit) {
  const std::string bytes = Read({code.start, std::min(code.end, code.start + kLongestFunction)});
  for (size_t at = 0; at < bytes.size();) {
    const auto instruction = decoder().Decode(std::string_view(bytes).substr(at), code.start + at);
    if (instruction) visit(*instruction);
    // The decoder may be older than the CPU. It soon falls into step again.
    at += instruction ? instruction->bytes.size() : 1;
  }
}

}  // namespace dowse::patching
