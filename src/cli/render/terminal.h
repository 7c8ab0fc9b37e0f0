// Layout and colour for text that people read.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

namespace dowse::cli {

class Terminal {
 public:
  // Anything but a terminal gets no colour, and long lines.
  explicit Terminal(int fd);

  std::string Bold(std::string_view text) const { return Styled("1", text); }
  std::string Dim(std::string_view text) const { return Styled("2", text); }
  std::string Yellow(std::string_view text) const { return Styled("33", text); }

  // In lines that fit a terminal, the later ones indented. `used` is taken of the first.
  std::string Wrapped(std::string_view text, size_t used, size_t indent) const;

  size_t width() const { return width_; }

 private:
  std::string Styled(std::string_view code, std::string_view text) const;

  bool wraps_ = false;
  bool has_colour_ = false;
  size_t width_ = 160;
};

// Printable cells in aligned columns. `alignment` has an 'l' or 'r' for each; an 'f' is aligned
// left, and is shortened so that the lines fit, as is an 'n' for a function's name. Empty columns
// take no room.
std::vector<std::string> LayOut(const std::vector<std::vector<std::string>>& rows,
                                std::string_view alignment, size_t width);

}  // namespace dowse::cli
