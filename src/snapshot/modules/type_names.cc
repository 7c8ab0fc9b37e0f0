#include "snapshot/modules/type_names.h"

#include <absl/strings/str_replace.h>
#include <re2/re2.h>

#include <algorithm>
#include <array>

#include "symbols/demangle.h"

namespace dowse::snapshot {
namespace {

// The index of the comma or bracket that ends the argument at the start of `text`.
size_t EndOfArgument(std::string_view text) {
  int depth = 0;
  for (size_t at = 0; at < text.size(); ++at) {
    const bool closes =
        text[at] == ')' || text[at] == ']' || (text[at] == '>' && (at == 0 || text[at - 1] != '-'));
    if (depth == 0 && (closes || text[at] == ',')) return at;
    depth += static_cast<int>(text[at] == '<' || text[at] == '(' || text[at] == '[') -
             static_cast<int>(closes);
  }
  return text.size();
}

}  // namespace

std::string PlainTypeName(std::string_view name) {
  constexpr std::array<std::string_view, 9> kDefaults{", std::allocator<",
                                                      ", std::char_traits<",
                                                      ", std::less<",
                                                      ", std::hash<",
                                                      ", std::equal_to<",
                                                      ", std::default_delete<",
                                                      ", alloc::alloc::Global",
                                                      ", std::collections::hash::map::RandomState",
                                                      ", std::hash::random::RandomState"};
  static const RE2 kRustPath(R"(\b(alloc|core|std)::([a-z_]+::)+([A-Z]))");
  std::string plain;
  for (name = name.substr(0, 4 * symbols::kMaxNameBytes); !name.empty();) {
    const bool is_default = name[0] == ',' && std::ranges::any_of(kDefaults, [&](auto start) {
                              return name.starts_with(start);
                            });
    if (!is_default && !name.starts_with(" >")) plain += name[0];
    name.remove_prefix(1 + (is_default ? EndOfArgument(name.substr(1)) : 0));
  }
  absl::StrReplaceAll({{"std::__cxx11::", "std::"},
                       {"(anonymous namespace)::", ""},
                       {"long unsigned int", "unsigned long"},
                       {"long int", "long"}},
                      &plain);
  absl::StrReplaceAll({{"std::basic_string<char>", "std::string"}}, &plain);
  RE2::GlobalReplace(&plain, kRustPath, "\\3");
  return plain.substr(0, symbols::kMaxNameBytes);
}

std::vector<std::string_view> TemplateArgumentsOf(std::string_view name) {
  std::vector<std::string_view> arguments;
  name.remove_prefix(std::min(name.find('<'), name.size()));
  while (name.starts_with(arguments.empty() ? '<' : ',')) {
    name.remove_prefix(name.starts_with(", ") ? 2 : 1);
    arguments.push_back(name.substr(0, EndOfArgument(name)));
    name.remove_prefix(arguments.back().size());
  }
  return arguments;
}

}  // namespace dowse::snapshot
