#include "fleet/token_file.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "base/files.h"
#include "base/text.h"

namespace dowse::fleet {

Result<std::string> ReadOrMakeToken(const std::string& path) {
  constexpr const char* kAdvice = "remove it, or give --token-file";
  const UniqueFd file(
      open(path.c_str(), O_RDWR | O_CREAT | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC, 0600));
  struct stat status {};
  if (!file.valid() || fstat(file.get(), &status) != 0)
    return Error("{}; {}", MessageOf(SystemError("cannot keep a token in {}", path)), kAdvice);
  if (!S_ISREG(status.st_mode) || status.st_uid != geteuid() || (status.st_mode & 077) != 0 ||
      status.st_nlink != 1)
    return Error("{} is not a file that only this user can reach; {}", path, kAdvice);
  if (status.st_size == 0 &&
      (!WriteAll(file.get(), RandomToken() + "\n") || fsync(file.get()) != 0))
    return SystemError("cannot write a token to {}", path);
  auto token = ReadSecret(fmt::format("/proc/self/fd/{}", file.get()));
  return token.ok() ? token : Error("{} does not hold a token; {}", path, kAdvice);
}

}  // namespace dowse::fleet
