#include "formats/sysprof/import_names.h"

#include <absl/strings/escaping.h>
#include <absl/strings/match.h>

#include <algorithm>
#include <array>

namespace dowse::formats::sysprof {
namespace {

using dowse::sysprof::Take;
using dowse::sysprof::TakeText;

constexpr uint64_t kKernelAddresses = uint64_t{0xff} << 56U;

// Sysprof makes these up where it has no name.
bool IsPlaceholder(std::string_view name) {
  return name.starts_with("In file ") || name.starts_with("In File ") ||
         name.ends_with(": inode mismatch");
}

}  // namespace

bool ImportNames::AddSymbols(std::string file) {
  constexpr size_t kLongestName = 4096;
  const std::string_view all = *files_.emplace_back(std::make_unique<std::string>(std::move(file)));
  const auto text_at = [&](uint32_t offset) {
    std::string_view rest = all.substr(offset, kLongestName);
    return offset != 0 ? TakeText(rest) : "";
  };
  is_sorted_ = false;
  for (std::string_view rest = all; const auto symbol = Take<Symbol>(rest);) {
    if (symbol->begin == 0 && symbol->end == 0 && symbol->pid == 0) return true;
    if (symbol->name >= all.size() || symbol->library >= all.size()) return false;
    names_.push_back(
        {symbol->pid, symbol->begin, symbol->end, text_at(symbol->name), text_at(symbol->library)});
  }
  return all.empty();
}

void ImportNames::AddJitNames(const dowse::sysprof::Frame& frame) {
  for (const auto& [address, name] : JitNamesIn(frame)) jit_names_[address] = name;
}

// The other calls of a frame are hidden, since the frame has them all.
void ImportNames::AddExtras(const extras::Sysprof& extras) {
  std::vector<capture::ModuleId> modules;
  for (const capture::proto::Module& module : extras.modules())
    modules.push_back(builder_.ModuleFor(module.path(), module.build_id(), module.is_executable()));
  for (const extras::Frame& frame : extras.frames()) {
    if (frame.module() == 0 || frame.module() > modules.size()) continue;
    std::vector<symbols::Location> calls;
    for (const extras::Frame::Call& call : frame.calls()) {
      own_frames_[frame.first_address() + calls.size() * StrideOf(frame.first_address())] = {};
      calls.push_back({call.function(), call.file(), call.line()});
    }
    own_frames_[frame.first_address()] =
        builder_.FrameFor(modules[frame.module() - 1], frame.address(), calls, frame.offset());
  }
}

void ImportNames::AddMapping(const dowse::sysprof::Frame& frame, bool displaces) {
  std::string_view rest = frame.body;
  const auto map = Take<layout::Map>(rest);
  if (!map || map->start >= map->end) return;
  Region region{*map, TakeText(rest)};
  if (rest.starts_with('@')) region.build_id = TakeText(rest).substr(1);
  Process& process = processes_[frame.header.pid];
  auto first = process.regions.lower_bound(map->start);
  if (first != process.regions.begin() && std::prev(first)->second.map.end > map->start) --first;
  const auto last = process.regions.lower_bound(map->end);
  if (first != last) {
    const Region& old = first->second;
    if (!displaces ||
        (old.map.start == map->start && old.map.end == map->end && old.path == region.path))
      return;
    process.regions.erase(first, last);
  }
  process.regions[map->start] = region;
  process.frames = {};
}

const ImportNames::Name* ImportNames::NameAt(uint32_t pid, uint64_t address) {
  const auto key = [](const Name& name) { return std::pair(name.pid, name.begin); };
  if (!std::exchange(is_sorted_, true)) std::ranges::stable_sort(names_, {}, key);
  const auto after = std::ranges::upper_bound(names_, std::pair(pid, address), {}, key);
  if (after == names_.begin()) return nullptr;
  const Name& name = *std::prev(after);
  return name.pid == pid && address <= name.end ? &name : nullptr;
}

// Without a build id, it must be the same inode and older than the recording.
ImportNames::LocalFile& ImportNames::LocalFileOf(const Region& region) {
  constexpr size_t kMostOpenFiles = 256;
  const auto [entry, is_new] =
      local_files_.try_emplace({region.path, region.build_id, region.map.inode});
  LocalFile& file = entry->second;
  if (!is_new || !region.path.starts_with('/') || local_files_.size() > kMostOpenFiles) return file;
  const std::string path(region.path);
  auto binary = elf::Binary::Open(OpenRegularFile(path), path);
  struct stat status {};
  if (binary == nullptr || fstat(binary->fd(), &status) != 0) return file;
  const bool is_same =
      region.build_id.empty()
          ? status.st_ino == region.map.inode &&
                std::cmp_less_equal(status.st_ctime,
                                    builder_.start().unix_time_ns() / 1'000'000'000)
          : absl::BytesToHexString(binary->build_id()) == std::string(region.build_id);
  if (is_same)
    file = {binary, std::make_unique<symbols::Symbolizer>(binary, std::vector<std::string>())};
  return file;
}

capture::FrameId ImportNames::Resolve(int32_t pid, const Process& process, uint64_t address,
                                      bool is_caller) {
  if (const auto own = own_frames_.find(address); own != own_frames_.end()) return own->second;
  const Name* name = NameAt(pid, address);
  if (name == nullptr && address >= kKernelAddresses) name = NameAt(0, address);
  std::vector<symbols::Location> calls;
  if (name != nullptr && !IsPlaceholder(name->function))
    calls.push_back({std::string(name->function)});
  if (const auto jit = jit_names_.find(address); jit != jit_names_.end()) {
    if (calls.empty()) calls.push_back({std::string(jit->second)});
    return builder_.FrameFor(builder_.ModuleFor(capture::kGeneratedCode, ""),
                             address - layout::kJitAddresses, calls);
  }
  const auto after = process.regions.upper_bound(address);
  if (after == process.regions.begin() || std::prev(after)->second.map.end <= address) {
    std::string_view library = address >= kKernelAddresses ? "[kernel]" : "[unknown]";
    if (name != nullptr && !name->library.empty() && address < kKernelAddresses)
      library = name->library;
    return builder_.FrameFor(builder_.ModuleFor(std::string(library), ""), address, calls);
  }
  const Region& region = std::prev(after)->second;
  const uint64_t offset = address - region.map.start + region.map.offset;
  const LocalFile& file = LocalFileOf(region);
  const auto linked = file.binary != nullptr ? file.binary->AddressAt(offset) : std::nullopt;
  // An offset into the file is not what `symbolize` needs, so the module then gets no build id.
  if (!linked)
    return builder_.FrameFor(builder_.ModuleFor(std::string(region.path), ""), offset, calls);
  const uint64_t call = *linked - (is_caller ? 1 : 0);
  if (auto found = file.symbolizer->Describe(call); !found.empty()) calls = std::move(found);
  return builder_.FrameFor(builder_.ModuleFor(std::string(region.path), file.binary->build_id()),
                           call, calls);
}

capture::StackId ImportNames::StackOf(int32_t pid, std::span<const uint64_t> addresses,
                                      bool starts_with_caller) {
  Process& process = processes_[pid];
  stack_.clear();
  for (size_t i = addresses.size(); i-- != 0;) {
    // After the kernel's addresses comes the place where the program was interrupted.
    const bool is_caller = i == 0 ? starts_with_caller : addresses[i - 1] < kKernelAddresses;
    const auto [entry, is_new] = process.frames.try_emplace({addresses[i], is_caller});
    if (is_new) entry->second = Resolve(pid, process, addresses[i], is_caller);
    stack_.push_back(entry->second);
  }
  return builder_.StackOf(stack_);
}

}  // namespace dowse::formats::sysprof
