#include "recording/rule.h"

#include <fnmatch.h>
#include <unistd.h>

#include <algorithm>

#include "base/text.h"
#include "process/facts.h"
#include "process/loaded_image.h"
#include "process/threads.h"

namespace dowse::recording {
namespace {

// As in heapprofd, what follows an @ is a version.
std::string Reduced(std::string_view name) {
  return std::string(BaseName(name.substr(0, name.find('@'))));
}

bool Fits(const std::string& pattern, const std::string& text) {
  return pattern == text || fnmatch(pattern.c_str(), text.c_str(), 0) == 0;
}

bool HasName(pid_t pid, const std::string& executable, const std::vector<std::string>& names) {
  const std::vector<std::string> command = process::CommandOf(pid);
  if (command.empty()) return false;
  const std::string own_name = process::NameOf(pid, pid);
  return std::ranges::any_of(names, [&](const std::string& name) {
    if (name.starts_with('/') && name.find('*') != std::string::npos) return Fits(name, command[0]);
    const std::string pattern = Reduced(name);
    // A script's name is the kernel's, which is cut short.
    const bool is_script = command.size() > 1 && BaseName(command[1]).starts_with(own_name) &&
                           Fits(pattern, Reduced(command[1]));
    return is_script || Fits(pattern, Reduced(command[0])) || Fits(pattern, own_name) ||
           Fits(pattern, Reduced(executable));
  });
}

}  // namespace

bool Rule::Matches(pid_t pid) const {
  static const std::string own_executable = process::ExecutablePathOf(getpid());
  std::string executable = process::ExecutablePathOf(pid);
  if (executable == own_executable) return false;
  if (all) return !executable.empty();
  const auto is_it = [&](const std::string& wanted) {
    return wanted == executable || wanted == BaseName(executable);
  };
  if (const auto program = BaseName(executable).starts_with("ld-")
                               ? process::ProgramBehindLoader(pid)
                               : std::nullopt)
    executable = program->path;
  return std::ranges::any_of(executables, is_it) ||
         (!names.empty() && HasName(pid, executable, names));
}

std::string Rule::Describe() const {
  std::vector<std::string> words;
  words.reserve(pids.size());
  for (const pid_t pid : pids) words.push_back(std::to_string(pid));
  for (const std::string& name : names) words.insert(words.end(), {"--name", name});
  for (const std::string& path : executables) words.insert(words.end(), {"--exe", path});
  if (all) words.emplace_back("--all");
  return ShellWords(words);
}

}  // namespace dowse::recording
