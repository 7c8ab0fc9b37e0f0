#include "analysis/stacks/rust_library.h"

#include <re2/re2.h>

namespace dowse::analysis {
namespace {

bool Finds(const RE2& pattern, std::string_view text) {
  return RE2::PartialMatch({text.data(), text.size()}, pattern);
}

// In `<Type as Trait>::method`, what follows " as ". Empty for `<Type>::method`.
std::string_view TraitOf(std::string_view name) {
  int depth = 0;
  for (size_t at = 0; at < name.size(); ++at) {
    if (name[at] == '<') ++depth;
    if (name[at] == '>' && name[at - 1] != '-' && --depth == 0) break;
    if (depth == 1 && name.substr(at).starts_with(" as ")) return name.substr(at + 4);
  }
  return {};
}

}  // namespace

bool IsRustLibraryFile(std::string_view path) {
  // Rust's own builds; a distribution's, or rustup's rust-src; hashbrown wherever it is.
  static const RE2 kFolders(
      R"(^/rustc/|^/rust/deps/|/rustc-\d[^/]*/(library|vendor)/|/rustlib/src/rust/|)"
      R"((^|/)library/(core|alloc|std)/src/|/hashbrown(-\d[^/]*)?/src/)");
  return path.ends_with(".rs") && Finds(kFolders, path);
}

bool IsRustLibraryFunction(std::string_view name) {
  // A path in one of the crates, or a type that is built in or a parameter.
  static const RE2 kOwn(R"(^(&(mut )?|\*(const|mut) |dyn |<)*)"
                        R"(((alloc|core|std|hashbrown)::|[\[(!]|\w+( as |>)|(unsafe )?fn\())");
  // v0 names have the user's type where the library has implemented these for all types.
  static const RE2 kForAllTypes(
      R"(^(<|alloc::(vec|slice|boxed|rc|sync|string|collections)::|hashbrown::|)"
      R"((alloc|core|std)::(\w+::)*(Spec[A-Z]|CloneToUninit|Into<|TryInto<|Iterator>::collect)))");
  if (!name.starts_with('<'))
    return name.starts_with("alloc::") || name.starts_with("core::") || name.starts_with("std::") ||
           name.starts_with("hashbrown::");
  const std::string_view trait = TraitOf(name);
  if (trait.empty()) return Finds(kOwn, name);
  return Finds(kOwn, trait) && (Finds(kOwn, name) || Finds(kForAllTypes, trait));
}

}  // namespace dowse::analysis
