#include "base/short_names.h"

#include <absl/strings/str_replace.h>
#include <re2/re2.h>

#include <algorithm>
#include <array>

#include "base/text.h"

namespace dowse {
namespace {

constexpr size_t kLongestName = 2048;

// As in `operator<<`, `operator<=>` and `->`.
bool IsPartOfOperator(std::string_view name, size_t at) {
  if (at != 0 && name[at - 1] == '-') return true;
  const size_t start = name.find_last_not_of("<=>", at) + 1;
  return at - start < 3 && name.substr(0, start).ends_with("operator");
}

// Replaces the arguments that lie deeper than that with an ellipsis.
std::string WithDepth(std::string_view name, int most) {
  std::string kept;
  int depth = 0;
  for (size_t at = 0; at < name.size(); ++at) {
    const bool is_bracket = (name[at] == '<' || name[at] == '>') && !IsPartOfOperator(name, at);
    if (is_bracket && name[at] == '>' && depth != 0) --depth;
    if (depth <= most) kept += name[at];
    // Python has `<module>`.
    if (is_bracket && name[at] == '<' && at != 0 && name[at - 1] != ' ' && depth++ == most)
      kept += "…";
  }
  return kept;
}

// `<Type as Trait>::method` and `<Type>::method`.
std::string WithoutTrait(std::string_view name) {
  if (!name.starts_with('<')) return std::string(name);
  const std::string_view inside = name.substr(1, EndOfArgument(name.substr(1)));
  const std::string_view rest = name.substr(1 + inside.size());
  if (!rest.starts_with(">::")) return std::string(name);
  size_t end = inside.find(" as ");
  while (end != std::string_view::npos && std::ranges::count(inside.substr(0, end), '<') >
                                              std::ranges::count(inside.substr(0, end), '>'))
    end = inside.find(" as ", end + 1);
  return std::string(inside.substr(0, end)).append(rest.substr(1));
}

}  // namespace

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
  for (name = name.substr(0, 4 * kLongestName); !name.empty();) {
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
  return plain.substr(0, kLongestName);
}

std::string PlainFunctionName(std::string_view name) {
  static const RE2 kMarks(R"(\[abi:\w+\]|::h[0-9a-f]{16}$)");
  if (name.find_first_of(":<[") == std::string_view::npos) return std::string(name);
  std::string plain = PlainTypeName(WithoutTrait(name));
  RE2::GlobalReplace(&plain, kMarks, "");
  return absl::StrReplaceAll(plain, {{"std::__1::", "std::"}});
}

std::string FittedName(std::string_view name, size_t width) {
  std::string fitted(name);
  for (int depth = 3; depth >= 0 && DisplayWidth(fitted) > width; --depth)
    fitted = WithDepth(fitted, depth);
  if (DisplayWidth(fitted) <= width) return fitted;
  const std::string_view whole = fitted;
  const std::string_view method = whole.substr(std::min(whole.rfind("::"), whole.size()));
  if (DisplayWidth(method) + 4 > width) return Shortened(whole, width);
  return Shortened(whole, width - DisplayWidth(method)).append(method);
}

}  // namespace dowse
