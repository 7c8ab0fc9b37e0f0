#include "base/text.h"

#include <absl/strings/ascii.h>
#include <absl/strings/escaping.h>
#include <absl/strings/str_replace.h>
#include <fmt/core.h>

#include <algorithm>
#include <clocale>
#include <cstdlib>
#include <cwchar>
#include <cwctype>

namespace dowse {
namespace {

bool StartsCharacter(char byte) { return (static_cast<unsigned char>(byte) & 0xc0U) != 0x80; }

bool ReordersText(wchar_t character) {
  return (character >= 0x202a && character <= 0x202e) ||
         (character >= 0x2066 && character <= 0x2069);
}

locale_t UseUtf8() {
  static const locale_t kUtf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", nullptr);
  return uselocale(kUtf8);
}

}  // namespace

std::string_view Utf8Prefix(std::string_view text) {
  if (std::ranges::all_of(text, absl::ascii_isascii)) return text;
  const locale_t previous = UseUtf8();
  size_t end = 0;
  for (std::mbstate_t state{}; end < text.size();) {
    // NOLINTNEXTLINE(concurrency-mt-unsafe): it is given a state of its own
    const size_t length = std::mbrtowc(nullptr, &text[end], text.size() - end, &state);
    if (length > text.size()) break;
    end += std::max<size_t>(length, 1);
  }
  uselocale(previous);
  return text.substr(0, end);
}

std::string Printable(std::string_view text) {
  if (std::ranges::all_of(text, absl::ascii_isprint)) return std::string(text);
  const locale_t previous = UseUtf8();
  std::string result;
  while (!text.empty()) {
    std::mbstate_t state{};
    wchar_t character = 0;
    // NOLINTNEXTLINE(concurrency-mt-unsafe)
    size_t length = std::mbrtowc(&character, text.data(), text.size(), &state);
    if (length <= text.size() && std::iswprint(character) != 0 && !ReordersText(character)) {
      result += text.substr(0, length);
    } else {
      result += fmt::format("\\x{:02x}", static_cast<unsigned char>(text[0]));
      length = 1;
    }
    text.remove_prefix(length);
  }
  uselocale(previous);
  return result;
}

size_t DisplayWidth(std::string_view text) { return std::ranges::count_if(text, StartsCharacter); }

std::string Shortened(std::string_view text, size_t width) {
  if (DisplayWidth(text) <= width) return std::string(text);
  size_t end = 0;
  for (size_t seen = 0; !StartsCharacter(text[end]) || ++seen < width;) ++end;
  return std::string(text.substr(0, end)) + "…";
}

std::string ShellWord(std::string_view word) {
  const auto is_plain = [](char letter) {
    return absl::ascii_isalnum(letter) ||
           std::string_view("_-+=/.,:@%").find(letter) != std::string_view::npos;
  };
  if (!word.empty() && std::ranges::all_of(word, is_plain)) return std::string(word);
  return "'" + absl::StrReplaceAll(std::string(word), {{"'", R"('\'')"}}) + "'";
}

std::string ShellWords(std::span<const std::string> words) {
  std::string line;
  for (const std::string& word : words) line += (line.empty() ? "" : " ") + ShellWord(word);
  return line;
}

std::string_view BaseName(std::string_view path) { return path.substr(path.rfind('/') + 1); }

std::string RandomToken() {
  std::string bytes(16, '\0');
  arc4random_buf(bytes.data(), bytes.size());
  return absl::BytesToHexString(bytes);
}

}  // namespace dowse
