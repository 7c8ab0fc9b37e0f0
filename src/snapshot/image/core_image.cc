#include "snapshot/image/core_image.h"

#include <absl/strings/str_split.h>
#include <elf.h>
#include <fcntl.h>
#include <gelf.h>
#include <sys/procfs.h>
#include <sys/stat.h>

#include <algorithm>
#include <cstring>

#include "arch/cpu.h"
#include "arch/elf.h"
#include "arch/traced_thread.h"
#include "base/text.h"
#include "base/units.h"
#include "elf/binary.h"

namespace dowse::snapshot {
namespace {

constexpr size_t kMostNoteBytes = 1 << 30;
constexpr size_t kComparedBytes = 1024;  // They have the headers, and mostly the build id.

std::string BytesOfFile(int file, uint64_t offset, size_t most) {
  std::string bytes(most, '\0');
  bytes.resize(std::max<ssize_t>(pread(file, bytes.data(), most, static_cast<off_t>(offset)), 0));
  return bytes;
}

// Padded with zeros, if they are too few.
template <typename T>
T StructIn(std::string_view bytes) {
  T value{};
  bytes.copy(reinterpret_cast<char*>(&value), sizeof value);
  return value;
}

// Of those that overlap, the first stays.
template <typename Piece>
void SortApart(std::vector<Piece>& pieces) {
  std::ranges::stable_sort(pieces, {}, &Piece::start);
  uint64_t end = 0;
  std::erase_if(pieces, [&](const Piece& piece) {
    if (piece.start < end || piece.end <= piece.start || piece.end > kHighestAddress) return true;
    end = piece.end;
    return false;
  });
}

}  // namespace

Result<std::unique_ptr<CoreImage>> CoreImage::Open(UniqueFd file) {
  auto core = std::make_unique<CoreImage>();
  core->file_ = std::move(file);
  DOWSE_TRY(core->ReadSegments());
  if (core->threads.empty())
    return Error("has no threads; it is cut off or damaged before its notes end");
  // gcore has no segment at all for memory that it leaves out.
  SortApart(core->regions);
  std::vector<process::Region> left_out;
  for (const process::Region& mapped : core->mapped_files_) {
    auto region =
        std::ranges::lower_bound(core->regions, mapped.start, {}, &process::Region::start);
    if (region == core->regions.end() || region->start != mapped.start) {
      left_out.push_back(mapped);
    } else {
      std::tie(region->path, region->offset) = std::tie(mapped.path, mapped.offset);
    }
  }
  core->regions.insert(core->regions.end(), left_out.begin(), left_out.end());
  SortApart(core->regions);
  SortApart(core->segments_);
  for (process::Region& region : core->regions)
    region.is_main_stack = Range{region.start, region.end}.Contains(core->address_in_main_stack_);
  core->OpenMappedFiles();
  return core;
}

Status CoreImage::ReadSegments() {
  elf_version(EV_CURRENT);
  const elf::ElfHandle elf(elf_begin(file_.get(), ELF_C_READ, nullptr), elf_end);
  GElf_Ehdr header;
  size_t count = 0;
  if (gelf_getehdr(elf.get(), &header) == nullptr)
    return Error("is not a core file. If it is compressed, unpack it first");
  if (header.e_type != ET_CORE) return Error("is a program or a library, and not a core file");
  if (header.e_machine != arch::kElfMachine || header.e_ident[EI_CLASS] != ELFCLASS64)
    return Error("is not of a 64-bit program for {}", arch::kName);
  elf_getphdrnum(elf.get(), &count);
  const auto size = static_cast<uint64_t>(lseek(file_.get(), 0, SEEK_END));
  double missing = 0;
  uint64_t note_budget = std::min(size, kMostNoteBytes);
  GElf_Phdr segment;
  for (size_t i = 0; i < count && gelf_getphdr(elf.get(), static_cast<int>(i), &segment) != nullptr;
       ++i) {
    const uint64_t present = std::min(segment.p_filesz, size - std::min(size, segment.p_offset));
    missing += static_cast<double>(segment.p_filesz - present);
    if (segment.p_type == PT_NOTE) {
      const std::string notes =
          BytesOfFile(file_.get(), segment.p_offset, std::min(present, note_budget));
      note_budget -= notes.size();
      ReadNotes(notes);
    }
    if (segment.p_type != PT_LOAD || (segment.p_flags & PF_R) == 0 ||
        (segment.p_vaddr | segment.p_memsz) % kPageBytes != 0)
      continue;
    regions.push_back({.start = segment.p_vaddr,
                       .end = segment.p_vaddr + segment.p_memsz,
                       .is_code = (segment.p_flags & PF_X) != 0,
                       .is_readable = true,
                       .is_writable = (segment.p_flags & PF_W) != 0});
    segments_.push_back({{segment.p_vaddr, segment.p_vaddr + present / 8 * 8}, segment.p_offset});
  }
  if (missing > 0)
    flaws.push_back(
        fmt::format("The core is cut off, and lacks its last {}.", FormatBytes(missing)));
  return {};
}

void CoreImage::ReadNotes(std::string_view notes) {
  while (notes.size() >= sizeof(Elf64_Nhdr)) {
    const auto header = StructIn<Elf64_Nhdr>(notes);
    const uint64_t start = sizeof header + RoundUp(header.n_namesz, 4);
    if (start + header.n_descsz > notes.size()) return;
    const bool is_core = notes.substr(sizeof header).starts_with("CORE");
    const std::string_view note = notes.substr(start, header.n_descsz);
    notes.remove_prefix(std::min(notes.size(), start + RoundUp(note.size(), 4)));
    // NOLINTNEXTLINE(misc-redundant-expression): only some CPUs have that note.
    if (header.n_type == arch::kThreadPointerNote && header.n_type != 0 && !threads.empty())
      threads.back().thread_pointer = StructIn<uint64_t>(note);
    if (!is_core) continue;
    if (header.n_type == NT_PRSTATUS) {
      const auto status = StructIn<elf_prstatus>(note);
      const auto registers = arch::TracedRegisters::FromBytes(&status.pr_reg);
      threads.push_back(
          {{status.pr_pid, {registers.values(), arch::kAllRegisters}, registers.thread_pointer()}});
    } else if (header.n_type == NT_PRPSINFO) {
      const auto facts = StructIn<elf_prpsinfo>(note);
      pid = facts.pr_pid;
      command = absl::StrSplit(
          std::string(facts.pr_psargs, strnlen(facts.pr_psargs, sizeof facts.pr_psargs)), ' ',
          absl::SkipEmpty());
    } else if (header.n_type == NT_AUXV) {
      program_headers = process::AuxiliaryValue(std::string(note), AT_PHDR).value_or(0);
      address_in_main_stack_ = process::AuxiliaryValue(std::string(note), AT_RANDOM).value_or(0);
    } else if (header.n_type == NT_FILE) {
      ReadFileList(note);
    }
  }
}

// A count and the size of a page, then each mapping's range and page of the file, then the paths.
void CoreImage::ReadFileList(std::string_view note) {
  using Entry = std::array<uint64_t, 3>;
  const auto [count, page_bytes] = StructIn<std::array<uint64_t, 2>>(note);
  note.remove_prefix(std::min<size_t>(note.size(), 16));
  if (count > note.size() / sizeof(Entry)) return;
  std::string_view paths = note.substr(count * sizeof(Entry));
  for (size_t i = 0; i < count; ++i) {
    const auto [start, end, page] = StructIn<Entry>(note.substr(i * sizeof(Entry)));
    const std::string path(paths.substr(0, paths.find('\0')));
    paths.remove_prefix(std::min(paths.size(), path.size() + 1));
    if ((start | end) % kPageBytes == 0)
      mapped_files_.push_back({.start = start,
                               .end = end,
                               .offset = page * page_bytes,
                               .path = path,
                               .is_readable = true});
  }
}

// A core has the first page of each binary, and none of its code or constants.
void CoreImage::OpenMappedFiles() {
  constexpr size_t kMostNamed = 3;
  size_t missing = 0;
  for (const process::Region& region : regions) {
    if (region.path.empty() || region.offset != 0 || binaries_.contains(region.path)) continue;
    std::string first(kComparedBytes, '\0');
    Read(region.start, std::as_writable_bytes(std::span(first)));
    if (!first.starts_with(ELFMAG)) continue;
    UniqueFd& file = binaries_[region.path] = OpenRegularFile(region.path);
    if (BytesOfFile(file.get(), 0, first.size()) == first) continue;
    if (++missing <= kMostNamed)
      remarks.push_back(fmt::format(
          "{} {}, so its variables and classes have no names.", region.path,
          file.valid() ? "has changed since the core was written" : "is not on this machine"));
    file = {};
  }
}

size_t CoreImage::ReadSome(uint64_t address, std::span<std::byte> bytes) const {
  const auto read = [&](int file, uint64_t offset, uint64_t most) {
    return std::max<ssize_t>(
        pread(file, bytes.data(), std::min(most, bytes.size()), static_cast<off_t>(offset)), 0);
  };
  const auto segment = std::ranges::upper_bound(segments_, address, {}, &Range::end);
  if (segment != segments_.end() && segment->Contains(address))
    return read(file_.get(), segment->offset + address - segment->start, segment->end - address);
  const process::Region* region = RegionAt(address);
  if (region == nullptr || !binaries_.contains(region->path)) return 0;
  return read(binaries_.at(region->path).get(), region->offset + address - region->start,
              region->end - address);
}

// The kernel leaves holes for untouched pages.
void CoreImage::ForEachFilledPart(Range range, const RangeVisitor& visit) const {
  for (auto segment = std::ranges::upper_bound(segments_, range.start, {}, &Range::end);
       segment != segments_.end() && segment->start < range.end; ++segment) {
    const uint64_t shift = segment->offset - segment->start;
    const uint64_t end = std::min(range.end, segment->end);
    const auto seek = [&](uint64_t address, int what) {
      const off_t found = lseek(file_.get(), static_cast<off_t>(address + shift), what);
      return found < 0 ? end : std::min(end, found - shift);
    };
    for (uint64_t at = std::max(range.start, segment->start); at < end;) {
      const uint64_t start = std::max(at, seek(at, SEEK_DATA) / 8 * 8);
      if (start >= end / 8 * 8) break;
      at = std::min(end, RoundUp(seek(start + 8, SEEK_HOLE), 8));
      visit({start, at});
    }
  }
}

UniqueFd CoreImage::OpenFileOf(const process::Region& region) const {
  const auto found = binaries_.find(region.path);
  return found != binaries_.end() ? UniqueFd(fcntl(found->second.get(), F_DUPFD_CLOEXEC, 0))
                                  : UniqueFd();
}

}  // namespace dowse::snapshot
