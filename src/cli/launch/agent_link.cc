#include "cli/launch/agent_link.h"

#include <sys/stat.h>

#include <functional>
#include <optional>

#include "base/files.h"
#include "base/text.h"

namespace dowse::cli {
namespace {

namespace fs = std::filesystem;

bool IsClosedToOthers(const fs::path& folder) {
  struct stat status {};
  return lstat(folder.c_str(), &status) == 0 && S_ISDIR(status.st_mode) &&
         (status.st_uid == geteuid() || status.st_uid == 0) && (status.st_mode & 022) == 0;
}

// A sticky folder does not count, since anybody can take a name there once it is free.
bool IsClosedUpToRoot(const fs::path& folder) {
  return IsClosedToOthers(folder) &&
         (!folder.has_relative_path() || IsClosedUpToRoot(folder.parent_path()));
}

// Whatever the umask, descendants that change their user must get through.
bool MakeClosedFolder(const fs::path& folder, mode_t mode) {
  if (mkdir(folder.c_str(), mode) == 0) chmod(folder.c_str(), mode);
  return IsClosedToOthers(folder);
}

std::optional<std::string> LinkIn(const fs::path& folder, const fs::path& agent) {
  if (!MakeClosedFolder(folder, 0755)) return std::nullopt;
  const fs::path link = folder / agent.filename();
  std::error_code ignored;
  fs::create_symlink(agent, link, ignored);
  return fs::equivalent(agent, link, ignored) ? std::optional(link.string()) : std::nullopt;
}

std::optional<std::string> LinkBelow(const fs::path& base, const fs::path& agent) {
  if (!base.is_absolute()) return std::nullopt;
  std::error_code error;
  const fs::path real = fs::weakly_canonical(base, error);
  if (error || !IsFitForPreload(real) || !IsClosedUpToRoot(real.parent_path()) ||
      !MakeClosedFolder(real, 0700) || !MakeClosedFolder(real / "dowse", 0755))
    return std::nullopt;
  return LinkIn(real / "dowse" / fmt::format("agent-{:x}", std::hash<std::string>()(agent)), agent);
}

// Others can see the outer folder's name, and take it once it is removed. But they cannot list
// that folder, so they never learn the inner one's.
std::optional<std::string> LinkWithSecretName(const fs::path& agent) {
  const std::string prefix = fmt::format("/tmp/dowse-agent-{}-", geteuid());
  std::error_code error;
  std::error_code ignored;
  for (fs::directory_iterator outer("/tmp", error), end; outer != end; outer.increment(error)) {
    if (!outer->path().string().starts_with(prefix) || !IsClosedToOthers(*outer)) continue;
    const fs::directory_iterator inner(*outer, ignored);
    if (inner != end && fs::equivalent(agent, inner->path() / agent.filename(), ignored))
      return LinkIn(*inner, agent);
  }
  const fs::path outer = prefix + RandomToken();
  return MakeClosedFolder(outer, 0711) ? LinkIn(outer / RandomToken(), agent) : std::nullopt;
}

}  // namespace

bool IsFitForPreload(const std::string& path) {
  return path.find_first_of(" :$") == std::string::npos;
}

Result<std::string> LinkWithPlainName(const fs::path& agent) {
  const std::string home = EnvironmentVariable("HOME");
  for (const std::string& base :
       {std::string(geteuid() == 0 ? "/run" : ""), EnvironmentVariable("XDG_CACHE_HOME"),
        home.empty() ? "" : home + "/.cache", EnvironmentVariable("XDG_RUNTIME_DIR")}) {
    if (const auto link = LinkBelow(base, agent)) return *link;
  }
  if (const auto link = LinkWithSecretName(agent)) return *link;
  return Error(
      "cannot preload {}: its path has a space, colon or dollar sign, and no link to it can be "
      "made in ~/.cache or /tmp",
      agent.string());
}

}  // namespace dowse::cli
