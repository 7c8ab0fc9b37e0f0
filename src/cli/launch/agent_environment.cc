#include "cli/launch/agent_environment.h"

#include <absl/strings/str_join.h>
#include <absl/strings/str_split.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstdlib>
#include <filesystem>
#include <functional>
#include <vector>

#include "base/files.h"
#include "wire/sysprof.h"

namespace dowse::cli {
namespace {

namespace fs = std::filesystem;

// LD_PRELOAD has no way to quote these, so such a path is reached through a link. The link stays,
// since descendants that outlive us still name it.
Result<std::string> LinkWithPlainName(const fs::path& agent) {
  const fs::path directory =
      fmt::format("/tmp/dowse-{}-{:x}", geteuid(), std::hash<std::string>()(agent));
  const fs::path link = directory / wire::kAgentFileName;
  mkdir(directory.c_str(), 0755);
  struct stat status {};
  const bool is_ours = lstat(directory.c_str(), &status) == 0 && S_ISDIR(status.st_mode) &&
                       status.st_uid == geteuid() && (status.st_mode & 022) == 0;
  std::error_code ignored;
  if (is_ours) fs::create_symlink(agent, link, ignored);
  if (is_ours && fs::equivalent(agent, link, ignored)) return link.string();
  return Error(
      "cannot preload {}: its path has a space, colon or dollar sign, and {} cannot be made",
      agent.string(), link.string());
}

}  // namespace

Result<std::string> FindAgent() {
  const fs::path agent = LibraryPath(wire::kAgentFileName);
  if (access(agent.c_str(), R_OK) != 0)
    return SystemError("cannot read the agent {}", agent.string());
  if (agent.string().find_first_of(" :$") != std::string::npos) return LinkWithPlainName(agent);
  return agent.string();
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
