#include "analysis/summaries/matching.h"

#include <re2/re2.h>

#include "analysis/stacks/function_numbers.h"
#include "base/text.h"

namespace dowse::analysis {

std::string LastingNameOf(const std::string& function) {
  static const RE2 kCopies(
      R"(( \[clone [^\]]*\]|\.(cold|part|isra|constprop|llvm|lto_priv)(\.\d+)?|::h[0-9a-f]{16})+$)");
  std::string name = function;
  RE2::Replace(&name, kCopies, "");
  // A lambda's number changes when another is added before it.
  static const RE2 kLambdas(
      R"(\{(?:lambda(?:\([^{}]*\))?|unnamed type|closure(?:_env)?)#\d+\}|\$_\d+|\{\{closure\}\}(?:#\d+)?)");
  RE2::GlobalReplace(&name, kLambdas, "{lambda}");
  static const RE2 kNumber(R"(#\d+$)");
  RE2::Replace(&name, kNumber, "");
  return name;
}

Matching::Matching(const capture::Model& before, const capture::Model& after)
    : is_one_capture_(&before == &after) {
  Learn(before);
  if (!is_one_capture_) Learn(after);
}

void Matching::Learn(const capture::Model& model) {
  FunctionNumbers functions(model);
  for (const capture::StackId id : model.stacks.ids()) functions.At(id);
  std::map<std::string, std::string_view> files;
  for (size_t number = 0; number < functions.size(); ++number) {
    const std::string_view file = BaseName(functions[number].file);
    if (file.empty()) continue;
    const auto entry = files.try_emplace(LastingNameOf(functions[number].function), file).first;
    if (entry->second != file) ambiguous_.insert(entry->first);
  }
  for (const capture::ModuleId id : model.modules.ids())
    builds_[std::string(BaseName(model.modules[id].path()))].insert(model.modules[id].build_id());
  knows_starts_ &= model.has_cpu_time() || model.has_wall_time();
}

std::string Matching::NameOf(const Place& place) const {
  const auto builds = builds_.find(BaseName(place.library));
  return !place.is_named && !place.library.empty() && builds != builds_.end() &&
                 builds->second.size() > 1
             ? fmt::format("[{}, without symbols]", builds->first)
             : place.function;
}

std::string Matching::KeyOf(const Place& place) const {
  const std::string name = LastingNameOf(NameOf(place));
  return ambiguous_.contains(name) ? fmt::format("{}\n{}", name, BaseName(place.file)) : name;
}

bool Matching::WasRebuilt(const Place& place) const {
  const auto builds = builds_.find(BaseName(place.library));
  return !is_one_capture_ &&
         (builds == builds_.end() || builds->second.size() != 1 || builds->second.contains(""));
}

std::set<std::string> CommonWrappers(const Sites& before, const Sites& after) {
  std::set<std::string> wrappers = before.wrappers();
  wrappers.insert(after.wrappers().begin(), after.wrappers().end());
  return wrappers;
}

}  // namespace dowse::analysis
