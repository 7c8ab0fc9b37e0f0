// Text from a program or a capture is arbitrary bytes. These keep it text wherever it is shown.
#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <string_view>

namespace dowse {

// Valid UTF-8 on one line, with control characters and stray bytes written as escapes.
std::string Printable(std::string_view text);

// Up to the first byte that is not UTF-8.
std::string_view Utf8Prefix(std::string_view text);

// Of printable text, in characters.
size_t DisplayWidth(std::string_view text);

// Cuts printable text to `width`, ending it with an ellipsis.
std::string Shortened(std::string_view text, size_t width);

// As one would type them into a shell.
std::string ShellWord(std::string_view word);
std::string ShellWords(std::span<const std::string> words);

std::string_view BaseName(std::string_view path);

// 128 bits that nobody can guess, in hexadecimal.
std::string RandomToken();

}  // namespace dowse
