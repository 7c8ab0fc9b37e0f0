#include "snapshot/modules/type_names.h"

#include <algorithm>

namespace dowse::snapshot {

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
