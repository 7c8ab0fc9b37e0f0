#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace dowse::symbols {

inline constexpr size_t kMaxNameBytes = 2048;

// What Rust's legacy mangling calls every closure.
inline constexpr std::string_view kRustClosure = "{{closure}}";

// A C++ or Rust function's name without its parameters, hash, version or the suffix that marks a
// compiler's copy (".cold"). Longer names than the limit end in "...".
std::string Demangle(std::string_view symbol);

}  // namespace dowse::symbols
