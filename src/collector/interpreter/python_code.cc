#include "collector/interpreter/python_code.h"

#include <algorithm>
#include <cstring>

namespace dowse::collector {
namespace {

// Python stands for a file name's undecodable bytes with lone surrogates.
std::string Utf8Of(const RawCode::Part& part) {
  constexpr std::array<uint8_t, 4> kFirstBytes{0, 0xc0, 0xe0, 0xf0};
  const size_t size = std::clamp(part.letter_bytes, 1U, 4U);
  std::string text;
  for (size_t at = 0; at + size <= part.bytes.size(); at += size) {
    uint32_t letter = 0;
    std::memcpy(&letter, &part.bytes[at], size);
    const bool is_one_byte = letter < 0x80 || (letter >= 0xdc80 && letter <= 0xdcff);
    unsigned more = is_one_byte ? 0 : 1 + (letter >= 0x800 ? 1 : 0) + (letter >= 0x10000 ? 1 : 0);
    text += static_cast<char>(kFirstBytes[more] | letter >> 6 * more);
    while (more-- != 0) text += static_cast<char>(0x80U | (letter >> 6 * more & 0x3fU));
  }
  return text;
}

// Six bits in each byte, and the sign in the lowest of all.
int64_t SignedNumberAt(std::string_view bytes) {
  uint64_t value = 0;
  for (size_t i = 0; i < std::min<size_t>(bytes.size(), 6); ++i) {
    const auto byte = static_cast<uint8_t>(bytes[i]);
    value |= uint64_t{byte & 63U} << 6 * i;
    if ((byte & 64U) == 0) break;
  }
  const auto size = static_cast<int64_t>(value >> 1U);
  return (value & 1U) != 0 ? -size : size;
}

}  // namespace

PythonCode::PythonCode(const RawCode& raw, unsigned minor)
    : name_(Utf8Of(raw.parts[0])),
      file_(Utf8Of(raw.parts[1])),
      first_position_(raw.first_position),
      lines_{{INT64_MIN, raw.first_line}} {
  const std::string& table = raw.parts[2].bytes;
  if (minor <= 9) {
    ReadOffsetPairs(table);
  } else if (minor == 10) {
    ReadLengthPairs(table);
  } else {
    ReadLocations(table);
  }
}

void PythonCode::MoveLine(int64_t start, int64_t change) {
  if (change != 0) lines_.push_back({start, lines_.back().number + change});
}

// Each pair moves on by some bytes, and then changes the line.
void PythonCode::ReadOffsetPairs(std::string_view table) {
  int64_t position = 0;
  for (; table.size() >= 2; table.remove_prefix(2))
    MoveLine(position += static_cast<uint8_t>(table[0]), static_cast<int8_t>(table[1]));
}

// Each pair changes the line, which then holds for some bytes. Here and below, instructions that
// have no line are given the one before.
void PythonCode::ReadLengthPairs(std::string_view table) {
  constexpr int8_t kNoLine = -128;
  for (int64_t position = 0; table.size() >= 2; table.remove_prefix(2)) {
    if (const auto change = static_cast<int8_t>(table[1]); change != kNoLine)
      MoveLine(position, change);
    position += static_cast<uint8_t>(table[0]);
  }
}

// Only an entry's first byte has the high bit. The rest of it is the form and the length.
void PythonCode::ReadLocations(std::string_view table) {
  constexpr unsigned kSameLine = 10;  // And the two after it, for one and two lines further.
  constexpr unsigned kWithoutColumns = 13;
  constexpr unsigned kNoLocation = 15;
  int64_t position = 0;
  for (size_t at = 0; at < table.size(); ++at) {
    const auto first = static_cast<uint8_t>(table[at]);
    if (first < 0x80) continue;
    const unsigned form = first >> 3U & 15U;
    if (form > kSameLine && form < kNoLocation)
      MoveLine(position,
               form < kWithoutColumns ? form - kSameLine : SignedNumberAt(table.substr(at + 1)));
    position += int64_t{2} * ((first & 7U) + 1);
  }
}

symbols::Location PythonCode::LocationAt(int32_t position) const {
  const Line& line = std::ranges::upper_bound(lines_, position, {}, &Line::start)[-1];
  // A module begins on line zero.
  return {name_, file_, static_cast<uint32_t>(std::clamp<int64_t>(line.number, 1, INT32_MAX))};
}

}  // namespace dowse::collector
