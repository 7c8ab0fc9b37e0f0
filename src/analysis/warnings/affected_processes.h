// The processes that one warning is about.
#pragma once

#include <cstdint>
#include <string>

#include "base/text.h"
#include "base/units.h"
#include "capture/model.h"

namespace dowse::analysis {

// A server may have made its first word a title, such as "/usr/bin/redis-server unixsocket:/run/a".
inline std::string_view ProgramNameOf(const capture::proto::Process& facts) {
  if (facts.command().empty()) return "?";
  const std::string_view word = facts.command(0);
  std::string_view start = word.substr(0, word.find(' '));
  constexpr auto kNowhere = std::string_view::npos;
  if (start == word || (word.find(':') == kNowhere && start.find('/') != kNowhere))
    return BaseName(word);
  start.remove_suffix(start.ends_with(':') ? 1 : 0);
  return BaseName(start);
}

inline std::string NameAndPid(const capture::proto::Process& facts) {
  // A title such as "postgres: checkpointer" tells more than the program's name.
  const std::string title = capture::TitleOf(facts);
  const bool has_role = title == facts.title() && title.substr(0, title.find(' ')).ends_with(':');
  return fmt::format("{} (pid {})",
                     Shortened(Printable(has_role ? title : ProgramNameOf(facts)), 40),
                     facts.pid());
}

// A build may have thousands of processes with the same trouble; they share one sentence.
struct AffectedProcesses {
  const capture::proto::Process* first = nullptr;
  uint64_t processes = 0;
  uint64_t amount = 0;

  void Add(const capture::proto::Process& process, uint64_t more) {
    if (more == 0) return;
    if (processes++ == 0) first = &process;
    amount += more;
  }

  std::string Names() const {
    const std::string name = NameAndPid(*first);
    return processes == 1 ? name
                          : fmt::format("{} and {}", name,
                                        Counted(processes - 1, "other process", "other processes"));
  }
};

}  // namespace dowse::analysis
