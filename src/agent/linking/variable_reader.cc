#include "agent/linking/variable_reader.h"

#include <fcntl.h>

#include <algorithm>

#include "wire/attach_request.h"

namespace dowse::agent {
namespace {

constexpr uintptr_t kBytesAtEachEnd = wire::kVariableBytesAtEachEnd;

long OpenOwn(const char* path) {
  return SystemCall(SYS_openat, AT_FDCWD, path, O_RDONLY | O_CLOEXEC);
}

}  // namespace

struct VariableReader::Buffers {
  std::array<uint64_t, 64> page_states;
  std::array<uintptr_t, std::max(4 * kSmallestPageBytes, kLargestPageBytes) / sizeof(uintptr_t)>
      words;
};

VariableReader::VariableReader()
    : memory_(OpenOwn("/proc/thread-self/mem")),
      page_map_(OpenOwn("/proc/thread-self/pagemap")),
      buffers_(memory_.valid() && page_map_.valid() ? MapPrivate<Buffers>() : nullptr) {}

VariableReader::~VariableReader() {
  if (buffers_ != nullptr) SystemCall(SYS_munmap, buffers_, sizeof *buffers_);
}

std::array<VariableReader::Extent, 2> VariableReader::VariablesIn(const LoadedObject& object,
                                                                  const Elf64_Phdr& segment) {
  if (segment.p_type != PT_LOAD || (segment.p_flags & PF_W) == 0) return {};
  constexpr uintptr_t kSlack = sizeof(uintptr_t) - 1;
  uintptr_t start = (object.bias() + segment.p_vaddr + kSlack) & ~kSlack;
  const uintptr_t end = (object.bias() + segment.p_vaddr + segment.p_memsz) & ~kSlack;
  const std::span<const uintptr_t> relro = object.relro_words();
  if (const auto first = reinterpret_cast<uintptr_t>(relro.data()); first == start)
    start = first + relro.size_bytes();
  if (end <= start + 2 * kBytesAtEachEnd) return {{{start, end}}};
  return {{{start, start + kBytesAtEachEnd}, {end - kBytesAtEachEnd, end}}};
}

bool VariableReader::WasWritten(uintptr_t address) {
  constexpr uint64_t kPresent = uint64_t{1} << 63U;
  constexpr uint64_t kSwapped = uint64_t{1} << 62U;
  constexpr uint64_t kFileOrShared = uint64_t{1} << 61U;
  auto& states = buffers_->page_states;
  const uintptr_t page = address / PageBytes();
  if (page < known_pages_.start || page >= known_pages_.end) {
    const long bytes = SystemCall(SYS_pread64, page_map_.get(), states.data(), sizeof states,
                                  page * sizeof states[0]);
    known_pages_ = {page, page + std::max(bytes, 0L) / sizeof states[0]};
  }
  const uint64_t state = page < known_pages_.end ? states[page - known_pages_.start] : 0;
  return (state & (kPresent | kSwapped)) != 0 && (state & kFileOrShared) == 0;
}

VariableReader::Run VariableReader::ReadNext(Extent& rest) {
  while (buffers_ != nullptr && rest.start < rest.end) {
    const auto next_page = [&] { return std::min(rest.end, (rest.start | (PageBytes() - 1)) + 1); };
    const uintptr_t start = rest.start;
    while (rest.start < rest.end && next_page() - start <= sizeof buffers_->words &&
           WasWritten(rest.start))
      rest.start = next_page();
    if (rest.start == start) {
      rest.start = next_page();
      continue;
    }
    const long bytes =
        SystemCall(SYS_pread64, memory_.get(), buffers_->words.data(), rest.start - start, start);
    if (bytes > 0) return {start, std::span(buffers_->words).first(bytes / sizeof(uintptr_t))};
  }
  return {};
}

}  // namespace dowse::agent
