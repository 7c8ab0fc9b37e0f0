#include "cli/render/terminal.h"

#include <absl/strings/str_split.h>
#include <fmt/core.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <numeric>

#include "base/files.h"
#include "base/short_names.h"
#include "base/text.h"

namespace dowse::cli {

Terminal::Terminal(int fd) {
  if (isatty(fd) == 0) return;
  wraps_ = true;
  has_colour_ = EnvironmentVariable("NO_COLOR").empty() && EnvironmentVariable("TERM") != "dumb";
  winsize size{};
  width_ = ioctl(fd, TIOCGWINSZ, &size) == 0 && size.ws_col != 0 ? std::max<size_t>(size.ws_col, 40)
                                                                 : 80;
}

std::string Terminal::Styled(std::string_view code, std::string_view text) const {
  return has_colour_ ? fmt::format("\x1b[{}m{}\x1b[0m", code, text) : std::string(text);
}

std::string Terminal::Wrapped(std::string_view text, size_t used, size_t indent) const {
  if (!wraps_) return std::string(text);
  std::string lines;
  bool is_in_command = false;
  for (const absl::string_view word :
       absl::StrSplit(absl::string_view(text.data(), text.size()), ' ')) {
    const size_t length = DisplayWidth({word.data(), word.size()});
    // A command is to be copied whole.
    const bool breaks = used + 1 + length > width_ && !is_in_command;
    if (!lines.empty()) lines += breaks ? "\n" + std::string(indent, ' ') : " ";
    used = (breaks && !lines.empty() ? indent : used + 1) + length;
    lines.append(word.data(), word.size());
    is_in_command ^= std::ranges::count(word, '`') % 2 != 0;
  }
  return lines;
}

std::vector<std::string> LayOut(const std::vector<std::vector<std::string>>& rows,
                                std::string_view alignment, size_t width) {
  constexpr size_t kGap = 2;
  constexpr size_t kNarrowest = 16;
  std::vector<size_t> widths(alignment.size());
  for (const auto& row : rows) {
    for (size_t i = 0; i < row.size(); ++i)
      widths[i] = std::min(std::max(widths[i], DisplayWidth(row[i])), width);
  }
  // The widest flexible column gives way first.
  size_t needed = std::accumulate(
      widths.begin(), widths.end(), size_t{0},
      [](size_t sum, size_t column) { return sum + (column != 0 ? column + kGap : 0); });
  for (; needed > width; --needed) {
    size_t* widest = nullptr;
    for (size_t i = 0; i < widths.size(); ++i) {
      if ((alignment[i] == 'f' || alignment[i] == 'n') &&
          widths[i] > (widest != nullptr ? *widest : kNarrowest))
        widest = &widths[i];
    }
    if (widest == nullptr) break;
    --*widest;
  }
  std::vector<std::string> lines;
  for (const auto& row : rows) {
    std::string& line = lines.emplace_back();
    for (size_t i = 0; i < row.size(); ++i) {
      if (widths[i] == 0) continue;
      const std::string cell = (alignment[i] == 'n' ? FittedName : Shortened)(row[i], widths[i]);
      const std::string padding(widths[i] - DisplayWidth(cell), ' ');
      line.append(kGap, ' ').append(alignment[i] == 'r' ? padding + cell : cell + padding);
    }
    line.erase(line.find_last_not_of(' ') + 1);
  }
  return lines;
}

}  // namespace dowse::cli
