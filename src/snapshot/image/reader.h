// Reads an image word by word, through a cache. What cannot be read is zeros.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "snapshot/image/image.h"

namespace dowse::snapshot {

class Reader {
 public:
  // For addresses in no order, and for rising ones.
  static Reader Random(const Image& image) { return {image, 10, 1024}; }
  static Reader Sequential(const Image& image) { return {image, 15, 2}; }

  // The address is rounded down to a word's.
  uint64_t Word(uint64_t address) {
    const uint64_t line = address >> line_bits_;
    const size_t slot = line & (lines_.size() - 1);
    if (lines_[slot] != line) Fill(slot, line);
    return words_[(address / 8) & (words_.size() - 1)];
  }
  uint32_t HalfWord(uint64_t address) { return Word(address) >> 8 * (address & 4U); }
  uint8_t Byte(uint64_t address) { return Word(address) >> 8 * (address % 8); }

  // Empty unless it ends within `most` bytes.
  std::string Text(uint64_t address, size_t most) {
    std::string text;
    for (char letter = 0; (letter = static_cast<char>(Byte(address++))) != '\0'; text += letter) {
      if (text.size() == most) return "";
    }
    return text;
  }

 private:
  Reader(const Image& image, unsigned line_bits, size_t lines)
      : image_(&image),
        line_bits_(line_bits),
        lines_(lines, UINT64_MAX),
        words_(lines << (line_bits - 3)) {}

  void Fill(size_t slot, uint64_t line) {
    const size_t words = size_t{1} << (line_bits_ - 3);
    image_->Read(line << line_bits_,
                 std::as_writable_bytes(std::span(&words_[slot * words], words)));
    lines_[slot] = line;
  }

  const Image* image_;
  unsigned line_bits_;
  std::vector<uint64_t> lines_;
  std::vector<uint64_t> words_;
};

}  // namespace dowse::snapshot
