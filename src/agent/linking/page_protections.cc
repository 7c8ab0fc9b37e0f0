#include "agent/linking/page_protections.h"

#include <fcntl.h>
#include <linux/futex.h>

#include <algorithm>
#include <span>

#include "agent/stacks/stack_bounds.h"
#include "agent/system.h"
#include "arch/cpu.h"

namespace dowse::agent {
namespace {

// The kernel adds zero to the word, atomically, and reports a fault instead of raising it.
bool IsWritable(uintptr_t address) {
  uint32_t nobody = 0;
  return SystemCall(SYS_futex, &nobody, FUTEX_WAKE_OP_PRIVATE, 0, 0, address & ~uintptr_t{3},
                    FUTEX_OP(FUTEX_OP_ADD, 0, FUTEX_OP_CMP_EQ, 0)) >= 0;
}

int ProtectionByLoader(const LoadedObject& object, uintptr_t address) {
  int protection = PROT_READ;
  for (const Elf64_Phdr& segment : object.segments()) {
    const uintptr_t start = object.bias() + segment.p_vaddr;
    const uintptr_t end = start + segment.p_memsz;
    if (segment.p_type == PT_GNU_RELRO && address >= (start & ~(PageBytes() - 1)) &&
        address < (end & ~(PageBytes() - 1))) {
      return PROT_READ;
    }
    if (segment.p_type == PT_LOAD && address >= start && address < end) {
      protection |= ((segment.p_flags & PF_W) != 0 ? PROT_WRITE : 0) |
                    ((segment.p_flags & PF_X) != 0 ? PROT_EXEC : 0);
    }
  }
  return protection;
}

}  // namespace

struct PageProtections::Table {
  size_t count;
  std::array<char, 16 << 10> text;
  std::array<Region, 1 << 18> regions;
};

PageProtections::~PageProtections() {
  if (table_ != nullptr) SystemCall(SYS_munmap, table_, sizeof *table_);
}

// Each line begins "START-END rwxp".
void PageProtections::ReadRegions() {
  const ScopedDescriptor maps(
      SystemCall(SYS_openat, AT_FDCWD, "/proc/thread-self/maps", O_RDONLY | O_CLOEXEC));
  Region region{};
  int field = 0;
  for (long bytes = 0;
       (bytes = SystemCall(SYS_read, maps.get(), table_->text.data(), table_->text.size())) > 0;) {
    for (const char letter : std::span(table_->text).first(bytes)) {
      if (letter == '\n') {
        if (table_->count == table_->regions.size()) return;
        table_->regions[table_->count++] = region;
        region = {};
        field = 0;
      } else if (letter == ' ' || (letter == '-' && field == 0)) {
        ++field;
      } else if (field < 2) {
        uintptr_t& number = field == 0 ? region.start : region.end;
        number = number * 16 + (letter <= '9' ? letter - '0' : letter - 'a' + 10);
      } else if (field == 2) {
        region.protection |= (letter == 'r' ? PROT_READ : 0) | (letter == 'w' ? PROT_WRITE : 0) |
                             (letter == 'x' ? PROT_EXEC : 0);
      }
    }
  }
}

std::optional<int> PageProtections::ProtectionAt(uintptr_t address) {
  if (table_ == nullptr) {
    table_ = MapPrivate<Table>();
    if (table_ == nullptr) return std::nullopt;
    ReadRegions();
  }
  const auto regions = std::span(table_->regions).first(table_->count);
  const auto found = std::ranges::upper_bound(regions, address, {}, &Region::end);
  if (found == regions.end() || found->start > address) return std::nullopt;
  return found->protection;
}

std::optional<uintptr_t> PageProtections::Read(uintptr_t address) {
  const uintptr_t page = address / PageBytes();
  uintptr_t& known = readable_pages_[page % readable_pages_.size()];
  if (known != page && !IsReadable(address)) return std::nullopt;
  known = page;
  return arch::LoadOrRecover(address);
}

bool PageProtections::Replace(const LoadedObject& object, uintptr_t address, uintptr_t from,
                              uintptr_t to) {
  if (IsWritable(address)) return arch::ReplaceOrRecover(address, from, to);
  // The program has protected this page itself, and may open it at any moment. If that came while
  // we had it open, our closing it would crash the program.
  const int by_loader = ProtectionByLoader(object, address);
  if ((by_loader & PROT_WRITE) != 0) return false;
  // Without /proc, the kernel has still confirmed all but whether the page can be executed.
  const int protection = ProtectionAt(address).value_or(by_loader);
  const uintptr_t page = address & ~(PageBytes() - 1);
  // Reading the regions may have taken a while.
  if (IsWritable(address)) return arch::ReplaceOrRecover(address, from, to);
  if ((protection & PROT_WRITE) != 0 ||
      SystemCall(SYS_mprotect, page, PageBytes(), protection | PROT_WRITE) != 0)
    return false;
  const bool is_replaced = IsWritable(address) && arch::ReplaceOrRecover(address, from, to);
  SystemCall(SYS_mprotect, page, PageBytes(), protection);
  return is_replaced;
}

}  // namespace dowse::agent
