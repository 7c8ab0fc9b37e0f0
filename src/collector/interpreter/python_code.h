// A code object of CPython's, decoded from the bytes that it had in its process.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "symbols/location.h"

namespace dowse::collector {

struct RawCode {
  struct Part {
    std::string bytes;
    unsigned letter_bytes = 1;
  };

  int32_t first_line = 0;
  int32_t first_position = 0;
  std::array<Part, 3> parts;  // By wire::CodePart.
};

class PythonCode {
 public:
  // `minor` is of Python's version, which decides the format of the line table.
  PythonCode(const RawCode& raw, unsigned minor);

  bool HasBegunAt(int32_t position) const { return position >= first_position_; }
  symbols::Location LocationAt(int32_t position) const;

  uint64_t held_bytes() const {
    return sizeof *this + name_.size() + file_.size() + lines_.size() * sizeof lines_[0];
  }

 private:
  struct Line {
    int64_t start;  // The position from which it holds.
    int64_t number;
  };

  void ReadOffsetPairs(std::string_view table);
  void ReadLengthPairs(std::string_view table);
  void ReadLocations(std::string_view table);
  void MoveLine(int64_t start, int64_t change);

  std::string name_;
  std::string file_;
  int32_t first_position_;
  std::vector<Line> lines_;
};

}  // namespace dowse::collector
