// Tells a Python program's own code from that of its libraries.
#pragma once

#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <string_view>

#include "capture/model.h"

namespace dowse::analysis {

// A site is the innermost call by the highest of these that its stack has, so a program that is
// installed as a package has sites too.
enum class Author : uint8_t { kNobody, kStandardLibrary, kPackage, kUser };

class PythonAuthors {
 public:
  explicit PythonAuthors(const capture::Model& model);

  bool has_python() const { return !interpreted_.empty(); }
  bool IsInterpreted(const capture::Frame& frame) const {
    return interpreted_.contains(frame.module);
  }

  // For a Python frame, or a native one that Python has called. Nothing for code without a file,
  // as from `exec`, which is its caller's.
  std::optional<Author> Of(const capture::Frame& frame) const;

 private:
  std::optional<Author> OfSource(std::string_view function, std::string_view file) const;
  bool IsInstalledIn(std::string_view folder, std::string_view path) const;

  const capture::Model& model_;
  std::set<capture::ModuleId> interpreted_;
  std::set<capture::ModuleId> interpreters_;
  std::set<std::string, std::less<>> prefixes_;  // Of installations and virtual environments.
};

}  // namespace dowse::analysis
