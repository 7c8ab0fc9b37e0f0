// One of Sysprof's frames, from a file or copied out of a ring. Nothing in it is trusted.
#pragma once

#include <array>
#include <cstdint>
#include <cstring>
#include <optional>
#include <string_view>
#include <utility>
#include <vector>

#include "wire/sysprof.h"

namespace dowse::sysprof {

namespace layout = wire::sysprof;

// Samples carry no period. This is that of Sysprof's own clock.
inline constexpr uint64_t kSampleNanoseconds = 1'000'000;

// Takes a value off the front.
template <typename T>
std::optional<T> Take(std::string_view& bytes) {
  if (bytes.size() < sizeof(T)) return std::nullopt;
  T value;
  std::memcpy(&value, bytes.data(), sizeof value);
  bytes.remove_prefix(sizeof value);
  return value;
}

// Takes a string and its NUL off the front. Without a NUL, that is all.
std::string_view TakeText(std::string_view& bytes);

template <size_t Size>
std::string_view TextOf(const std::array<char, Size>& field) {
  return {field.data(), strnlen(field.data(), Size)};
}

struct Frame {
  layout::Header header;
  std::string_view body;
};

// Nothing if its length makes no sense, or is more than there is.
std::optional<Frame> TakeFrame(std::string_view& bytes);

// A sample, an allocation or a free.
struct StackFrame {
  int32_t tid = 0;
  uint64_t block = 0;
  int64_t bytes = 0;
  std::vector<uint64_t> addresses;  // Innermost first, without context markers.

  // False if the frame is malformed.
  bool Read(const Frame& frame);
};

std::vector<std::pair<uint64_t, std::string_view>> JitNamesIn(const Frame& frame);

}  // namespace dowse::sysprof
