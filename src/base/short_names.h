// C++ and Rust names, as people write them.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace dowse {

// Without default arguments and the library's inner paths.
std::string PlainTypeName(std::string_view name);

// Likewise. Rust's `<Cart as Clone>::clone` becomes `Cart::clone`.
std::string PlainFunctionName(std::string_view name);

// Cuts printable text to `width`. Template arguments go first, and the method last.
std::string FittedName(std::string_view name, size_t width);

// The index of the comma or bracket that ends the argument at the start of `text`.
size_t EndOfArgument(std::string_view text);

}  // namespace dowse
