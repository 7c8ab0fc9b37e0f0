#include "snapshot/modules/module.h"

#include <elf.h>

#include <algorithm>
#include <cstring>

#include "base/text.h"
#include "elf/exports.h"
#include "wire/elf_reader.h"

namespace dowse::snapshot {
namespace {

constexpr uint64_t kLargestModule = uint64_t{1} << 40U;
constexpr uint64_t kMostThreadLocalBytes = 16 << 20;

// Of several names for one variable, the one with fewest underscores in front stays.
void SortVariables(std::vector<Variable>& variables) {
  std::ranges::sort(variables, {}, [](const Variable& variable) {
    return std::tuple(variable.start, -variable.end, std::strspn(variable.symbol, "_"));
  });
  uint64_t end = 0;
  std::erase_if(variables, [&](const Variable& variable) {
    if (variable.start < end || variable.end <= variable.start) return true;
    end = variable.end;
    return false;
  });
}

const Variable* FirstEndingAfter(const std::vector<Variable>& variables, uint64_t address) {
  const auto found = std::ranges::upper_bound(variables, address, {}, &Range::end);
  return found != variables.end() ? &*found : nullptr;
}

}  // namespace

bool Module::ReadHeaders() {
  constexpr size_t kMostSegments = 256;
  Elf64_Ehdr file;
  image_.Read(first_.start, std::as_writable_bytes(std::span(&file, 1)));
  if (!wire::elf::HasMagic(file) || !wire::elf::Is64Bit(file) || file.e_phnum > kMostSegments)
    return false;
  std::vector<Elf64_Phdr> segments(file.e_phnum);
  image_.Read(first_.start + file.e_phoff, std::as_writable_bytes(std::span(segments)));
  uint64_t end = first_.start;
  for (const Elf64_Phdr& segment : segments) {
    if (segment.p_type == PT_TLS &&
        std::max(segment.p_memsz, segment.p_align) < kMostThreadLocalBytes) {
      thread_local_alignment_ = std::max<uint64_t>(segment.p_align, 1);
      thread_local_bytes = RoundUp(segment.p_memsz, thread_local_alignment_);
    }
    has_interpreter |= segment.p_type == PT_INTERP;
    if (segment.p_type != PT_LOAD) continue;
    if (loaded_segments.empty()) bias = first_.start - segment.p_vaddr / kPageBytes * kPageBytes;
    const Range loaded{bias + segment.p_vaddr, bias + segment.p_vaddr + segment.p_memsz};
    if (loaded.start - end > kLargestModule || segment.p_memsz > kLargestModule) return false;
    end = loaded_segments.emplace_back(loaded).end;
    is_executable |= loaded.Contains(image_.program_headers);
    if ((segment.p_flags & PF_W) == 0) continue;
    // A library's file may also be mapped as plain data.
    const process::Region* last = image_.RegionAt(loaded.end - 1);
    if (last == &first_ && !last->is_writable) return false;
    data.push_back(
        {RoundUp(loaded.start, 8), std::max(RoundUp(loaded.start, 8), loaded.end / 8 * 8)});
  }
  return end != first_.start;
}

bool Module::is_dowses() const {
  return BaseName(path()).starts_with("libdowse") || BaseName(path()).starts_with("memfd:libdowse");
}

const std::shared_ptr<const elf::Binary>& Module::binary() {
  if (!binary_) binary_ = elf::Binary::Open(image_.OpenFileOf(first_), path());
  return *binary_;
}

unwind::CallFrames* Module::call_frames() {
  if (binary() == nullptr) return nullptr;
  return call_frames_ ? &*call_frames_ : &call_frames_.emplace(binary());
}

symbols::Symbolizer* Module::symbolizer() {
  if (binary() == nullptr) return nullptr;
  if (symbolizer_) return &*symbolizer_;
  // The runtime holds little, and reading its DWARF would take longer than a small heap does.
  const std::string_view name = BaseName(path());
  const bool is_runtime = name.starts_with("libc.so") || name.starts_with("libc-2") ||
                          name.starts_with("ld-") || name.starts_with("libstdc++");
  using Detail = symbols::Symbolizer::Detail;
  return &symbolizer_.emplace(binary(), debug_search_.directories, debug_search_.reach,
                              is_runtime ? Detail::kFunctions : Detail::kLines);
}

DebugIndex* Module::debug_index() {
  if (symbolizer() == nullptr || symbolizer_->dwarf() == nullptr) return nullptr;
  return debug_index_
             ? &*debug_index_
             : &debug_index_.emplace(symbolizer_->dwarf(), bias + symbolizer_->dwarf_bias());
}

void Module::ReadVariables() {
  if (std::exchange(has_variables_, true) || symbolizer() == nullptr ||
      symbolizer_->module() == nullptr)
    return;
  const int count = dwfl_module_getsymtab(symbolizer_->module());
  for (int i = 1; i < count; ++i) {
    GElf_Sym symbol;
    GElf_Addr address = 0;
    const char* name = dwfl_module_getsym_info(symbolizer_->module(), i, &symbol, &address, nullptr,
                                               nullptr, nullptr);
    if (name == nullptr || symbol.st_shndx == SHN_UNDEF) continue;
    if (GELF_ST_TYPE(symbol.st_info) == STT_OBJECT)
      variables_.push_back({{bias + address, bias + address + symbol.st_size}, name});
    if (GELF_ST_TYPE(symbol.st_info) == STT_TLS)
      thread_locals_.push_back({{symbol.st_value, symbol.st_value + symbol.st_size}, name});
  }
  SortVariables(variables_);
  SortVariables(thread_locals_);
}

const Variable* Module::VariableFrom(uint64_t address) {
  ReadVariables();
  return FirstEndingAfter(variables_, address);
}

const Variable* Module::ThreadLocalFrom(uint64_t offset) {
  ReadVariables();
  return FirstEndingAfter(thread_locals_, offset);
}

uint64_t Module::AddressOf(std::string_view exported_name) {
  const auto found = binary() != nullptr ? elf::FindExport(*binary(), exported_name) : std::nullopt;
  return found ? bias + found->address : 0;
}

Modules::Modules(const Image& image, DebugSearch debug_search)
    : debug_search_(std::move(debug_search)) {
  for (const process::Region& region : image.regions) {
    // Reading a device could block, or have effects.
    if (region.offset != 0 || region.path.empty() || region.is_shared ||
        region.path.starts_with("/dev/") || At(region.start) != nullptr)
      continue;
    auto module = std::make_unique<Module>(image, region, debug_search_);
    if (!module->ReadHeaders()) continue;
    for (const Range& segment : module->loaded_segments) {
      if (segment.size() != 0)
        segments_.insert(std::ranges::upper_bound(segments_, segment.start, {}, &Range::start),
                         {segment, module.get()});
    }
    modules_.push_back(std::move(module));
  }
  // After `ld.so ./program`, the kernel knows only of the loader. libc can be run too.
  Module* started = At(image.program_headers);
  if (started == nullptr || !BaseName(started->path()).starts_with("ld-")) return;
  for (const auto& module : modules_)
    module->is_executable = module->has_interpreter && !BaseName(module->path()).starts_with("lib");
}

Module* Modules::At(uint64_t address) const {
  const auto after = std::ranges::upper_bound(segments_, address, {}, &Range::start);
  return after != segments_.begin() && after[-1].Contains(address) ? after[-1].module : nullptr;
}

Range Module::ThreadLocalsAsFirstAt(uint64_t thread_pointer) const {
  const uint64_t start = arch::kHasThreadLocalsBelow
                             ? thread_pointer - thread_local_bytes
                             : thread_pointer + RoundUp(16, thread_local_alignment_);
  return {start, start + thread_local_bytes};
}

Range Modules::ThreadLocalsAt(uint64_t thread_pointer) const {
  constexpr uint64_t kMostPadding = 64;
  uint64_t bytes = 0;
  for (const auto& module : modules_) {
    if (module->thread_local_bytes != 0)
      bytes += RoundUp(module->thread_local_bytes, 8) + kMostPadding;
  }
  bytes = std::min({bytes, kMostThreadLocalBytes, thread_pointer});
  return arch::kHasThreadLocalsBelow ? Range{thread_pointer - bytes, thread_pointer}
                                     : Range{thread_pointer, thread_pointer + bytes};
}

Module* FindPython(const Modules& modules) {
  for (const auto& module : modules.all()) {
    if ((module->is_executable || BaseName(module->path()).starts_with("libpython")) &&
        module->AddressOf("PyType_Type") != 0)
      return module.get();
  }
  return nullptr;
}

}  // namespace dowse::snapshot
