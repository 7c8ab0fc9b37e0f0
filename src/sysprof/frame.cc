#include "sysprof/frame.h"

#include <algorithm>

namespace dowse::sysprof {

std::string_view TakeText(std::string_view& bytes) {
  const std::string_view text = bytes.substr(0, bytes.find('\0'));
  bytes.remove_prefix(std::min(text.size() + 1, bytes.size()));
  return text;
}

std::optional<Frame> TakeFrame(std::string_view& bytes) {
  std::string_view rest = bytes;
  const auto header = Take<layout::Header>(rest);
  if (!header || header->bytes < sizeof *header || header->bytes % 8 != 0 ||
      header->bytes > bytes.size())
    return std::nullopt;
  bytes.remove_prefix(header->bytes);
  return Frame{*header, rest.substr(0, header->bytes - sizeof *header)};
}

bool StackFrame::Read(const Frame& frame) {
  std::string_view rest = frame.body;
  size_t depth = 0;
  if (frame.header.type == layout::Type::kSample) {
    const auto sample = Take<layout::Sample>(rest);
    if (!sample) return false;
    tid = sample->tid;
    depth = sample->depth;
  } else {
    const auto allocation = Take<layout::Allocation>(rest);
    if (!allocation) return false;
    tid = allocation->tid;
    block = allocation->address;
    bytes = allocation->bytes;
    depth = allocation->depth;
  }
  if (depth > rest.size() / sizeof(uint64_t)) return false;
  addresses.clear();
  for (; depth != 0; --depth) {
    const uint64_t address = Take<uint64_t>(rest).value_or(0);
    if (address != 0 && address < layout::kFirstContextMarker) addresses.push_back(address);
  }
  return true;
}

std::vector<std::pair<uint64_t, std::string_view>> JitNamesIn(const Frame& frame) {
  std::vector<std::pair<uint64_t, std::string_view>> names;
  std::string_view rest = frame.body;
  for (uint32_t left = Take<uint32_t>(rest).value_or(0); left != 0; --left) {
    const auto address = Take<uint64_t>(rest);
    if (!address) break;
    names.emplace_back(*address, TakeText(rest));
  }
  return names;
}

}  // namespace dowse::sysprof
