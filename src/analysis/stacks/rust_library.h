// Recognises Rust's standard library, with hashbrown and the other crates that it is built from.
#pragma once

#include <string_view>

namespace dowse::analysis {

// With line tables only, inlined functions have bare names, and only this tells.
bool IsRustLibraryFile(std::string_view path);

// By a demangled name, legacy or v0. A user's impl is the user's, whoever has the type or the
// trait.
bool IsRustLibraryFunction(std::string_view name);

}  // namespace dowse::analysis
