#include "formats/folded/lookalikes.h"

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/str_split.h>
#include <re2/re2.h>

#include <algorithm>
#include <vector>

namespace dowse::formats::folded {
namespace {

using absl::string_view;

// `a;b 10 20`, and `a,10, 20` or `a;10; 20`.
bool EndsInValue(string_view stack) {
  if (absl::EndsWith(stack, ";") || absl::EndsWith(stack, ",")) {
    stack.remove_suffix(1);
    return IsDecimal(stack.substr(stack.find_last_of(";, \t") + 1));
  }
  const size_t gap = stack.find_last_of(" \t");
  string_view word = stack.substr(gap + 1);
  if (absl::EndsWith(word, "%")) word.remove_suffix(1);
  return gap != string_view::npos && IsDecimal(word);
}

// A time alone may be the root of a stack. In a log, words follow it.
bool StartsWithTime(string_view stack) {
  static const RE2 kTime(R"(\d\d:\d\d:\d\d[^ ]* |^\[ *\d+\.\d+\] )", RE2::Latin1);
  const string_view root = stack.substr(0, stack.find(';'));
  return absl::StrContains(root, ' ') && RE2::PartialMatch({root.data(), root.size()}, kTime);
}

// One word, or a signature such as `void f<int, long>(int) const` or `run (a.py:1)`.
bool IsLikeFunction(string_view name) {
  static const RE2 kName(
      R"((?:(?:\S*operator )?[^\s,{]*[^\s,:={}]|\[.*\])|(?:\S+ ){0,3}\S*[(<].*[)>\]]\S*(?: const)?)",
      RE2::Latin1);
  name = absl::StripAsciiWhitespace(name);
  return RE2::FullMatch({name.data(), name.size()}, kName);
}

// Tools put no space after the semicolon, while sentences do.
bool IsLikeStack(string_view stack) {
  if (absl::StrContains(stack, '\t')) return false;
  if (std::ranges::adjacent_find(stack, [](char first, char second) {
        return first == ';' && second != ' ';
      }) != stack.end())
    return true;
  const std::vector<string_view> names = absl::StrSplit(stack, ';', absl::SkipWhitespace());
  return !names.empty() && std::ranges::all_of(names, IsLikeFunction);
}

}  // namespace

bool IsDecimal(string_view word) {
  static const RE2 kDecimal(R"(-?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)", RE2::Latin1);
  return (!word.empty() && std::ranges::all_of(word, absl::ascii_isdigit)) ||
         RE2::FullMatch({word.data(), word.size()}, kDecimal);
}

void Lookalikes::Add(string_view stack, uint64_t line) {
  const auto count = [line](Sign& sign, bool is_seen) {
    if (is_seen && sign.lines++ == 0) sign.first_line = line;
  };
  ++lines_;
  has_calls_ |= absl::StrContains(stack, ';');
  count(second_value_, EndsInValue(stack));
  count(time_of_day_, StartsWithTime(stack));
  count(prose_, !IsLikeStack(stack));
}

Status Lookalikes::Judge() const {
  if (2 * time_of_day_.lines > lines_)
    return Error(
        "looks like a log, not folded stacks: most lines start with a time, as line {} does",
        time_of_day_.first_line);
  if (second_value_.lines == lines_)
    return Error(
        "has two numbers at the end of every line, as a table or a difference of folded stacks "
        "does. Keep one of them; to compare profiles, import each and use `dowse diff`");
  if (has_calls_ ? 2 * prose_.lines >= lines_ : prose_.lines != 0)
    return Error(
        "looks like a log or a table, not folded stacks: lines such as line {} are not "
        "names joined by `;`, as in `main;work 12`",
        prose_.first_line);
  return {};
}

}  // namespace dowse::formats::folded
