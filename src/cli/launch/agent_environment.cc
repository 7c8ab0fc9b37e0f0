#include "cli/launch/agent_environment.h"

#include <absl/strings/str_join.h>
#include <absl/strings/str_split.h>
#include <fcntl.h>
#include <unistd.h>

#include <cstdlib>
#include <vector>

#include "base/files.h"
#include "cli/launch/agent_link.h"
#include "wire/sysprof.h"

namespace dowse::cli {

Result<std::string> FindAgent() {
  const std::string agent = LibraryPath(wire::kAgentFileName);
  if (access(agent.c_str(), R_OK) != 0) return SystemError("cannot read the agent {}", agent);
  return IsFitForPreload(agent) ? agent : LinkWithPlainName(agent);
}

// NOLINTBEGIN(concurrency-mt-unsafe): a forked child has one thread.
void SetAgentEnvironment(const wire::Config& config, const std::string& agent) {
  std::string text(2 * sizeof config, '0');
  text.resize(wire::WriteConfig(config, text.data()));
  setenv(std::string(wire::kConfigVariable, 0, wire::kConfigVariable.size() - 1).c_str(),
         text.c_str(), 1);

  const char* inherited = std::getenv("LD_PRELOAD");
  std::vector<std::string> libraries = absl::StrSplit(inherited != nullptr ? inherited : "",
                                                      absl::ByAnyChar(": "), absl::SkipEmpty());
  std::erase_if(libraries,
                [](const std::string& library) { return library.ends_with(wire::kAgentFileName); });
  if (!agent.empty()) libraries.insert(libraries.begin(), agent);
  if (libraries.empty()) {
    unsetenv("LD_PRELOAD");
  } else {
    setenv("LD_PRELOAD", absl::StrJoin(libraries, ":").c_str(), 1);
  }
}

void OfferSysprofSocket(int socket) {
  // Scripts take the low numbers for their own.
  constexpr int kOutOfTheWay = 100;
  int inherited = fcntl(socket, F_DUPFD, kOutOfTheWay);
  if (inherited < 0) inherited = dup(socket);
  setenv(std::string(wire::sysprof::kControlVariable).c_str(), std::to_string(inherited).c_str(),
         1);
}
// NOLINTEND(concurrency-mt-unsafe)

}  // namespace dowse::cli
