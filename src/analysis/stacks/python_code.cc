#include "analysis/stacks/python_code.h"

#include <algorithm>

#include "capture/stack_folder.h"

namespace dowse::analysis {
namespace {

constexpr size_t kNowhere = std::string_view::npos;

// The length of PREFIX in PREFIX/lib/python3.11/os.py.
size_t PrefixLengthOf(std::string_view path) {
  return std::min(path.find("/lib/python3"), path.find("/lib64/python3"));
}

bool IsInPackage(std::string_view path) {
  return path.find("/site-packages/") != kNowhere || path.find("/dist-packages/") != kNowhere;
}

}  // namespace

PythonAuthors::PythonAuthors(const capture::Model& model) : model_(model) {
  for (const capture::ModuleId id : model.modules.ids()) {
    if (model.modules[id].path() == capture::kPythonCode) interpreted_.insert(id);
    if (capture::IsInterpreter(model.modules[id].path())) interpreters_.insert(id);
  }
  if (!has_python()) return;
  for (const capture::FrameId id : model.frames.ids()) {
    const capture::Frame& frame = model.frames[id];
    if (frame.location_count == 0) continue;
    const capture::Location& location = model.LocationsOf(frame).back();
    const std::string& file = model.strings[location.file];
    if (model.strings[location.function] == capture::kPythonEvaluator)
      interpreters_.insert(frame.module);
    if (const size_t length = PrefixLengthOf(file); IsInterpreted(frame) && length != kNowhere)
      prefixes_.insert(file.substr(0, length));
  }
}

bool PythonAuthors::IsInstalledIn(std::string_view folder, std::string_view path) const {
  const size_t at = path.find(folder);
  return at != kNowhere && (prefixes_.contains(path.substr(0, at)) ||
                            prefixes_.contains(path.substr(0, path.rfind(folder))));
}

std::optional<Author> PythonAuthors::Of(const capture::Frame& frame) const {
  if (IsInterpreted(frame) && frame.location_count != 0) {
    const capture::Location& location = model_.LocationsOf(frame)[0];
    return OfSource(model_.strings[location.function], model_.strings[location.file]);
  }
  const std::string& path = model_.modules[frame.module].path();
  const bool is_library = !path.starts_with('/') || interpreters_.contains(frame.module) ||
                          IsInPackage(path) || path.starts_with("/lib") ||
                          path.starts_with("/usr/lib") || IsInstalledIn("/lib/", path);
  return is_library ? Author::kNobody : Author::kUser;
}

std::optional<Author> PythonAuthors::OfSource(std::string_view function,
                                              std::string_view file) const {
  if (IsInPackage(file)) return Author::kPackage;
  if (file.starts_with("<frozen ") || PrefixLengthOf(file) != kNowhere)
    return Author::kStandardLibrary;
  if (file.starts_with('<')) {
    // What dataclasses, named tuples and attrs write for a class.
    const bool is_boilerplate = function.starts_with("__create_fn__") ||
                                file.starts_with("<attrs generated") ||
                                (file == "<string>" && function == "<lambda>");
    return is_boilerplate ? std::optional(Author::kNobody) : std::nullopt;
  }
  // The script that pip writes for a package's command.
  const bool is_launcher = !file.ends_with(".py") && IsInstalledIn("/bin/", file);
  return is_launcher ? Author::kPackage : Author::kUser;
}

}  // namespace dowse::analysis
