#include "fleet/member.h"

#include <sys/stat.h>

#include "fleet/token_file.h"

namespace dowse::fleet {
namespace {

// The daemon's folder may be one that others can write to.
Status MakeSpoolFolder(const std::string& path) {
  mkdir(path.c_str(), 0700);
  struct stat status {};
  if (lstat(path.c_str(), &status) != 0) return SystemError("cannot make {}", path);
  if (status.st_uid == geteuid()) return {};
  return Error("{} belongs to another user; remove it, or choose another --dir", path);
}

}  // namespace

Status Member::Join(const Settings& settings, const std::filesystem::path& directory,
                    const Say& note, const Say& warn) {
  Tracker::OnDump on_dump;
  if (settings.push) {
    const std::filesystem::path unsent = directory / "unsent";
    DOWSE_TRY(MakeSpoolFolder(unsent));
    pusher_.emplace(*settings.push, settings.identity, unsent, settings.most_unsent_bytes, note,
                    warn);
    on_dump = std::bind_front(&Pusher::Take, &*pusher_);
  }
  if (settings.push || settings.listen) tracker_.emplace(on_dump, warn);
  if (!settings.listen) return {};
  Address address = *settings.listen;
  if (!address.is_open && address.token.empty()) {
    std::error_code ignored;
    const std::string path = std::filesystem::canonical(directory, ignored) / "dowse.token";
    const auto token = ReadOrMakeToken(path);
    DOWSE_TRY(token.status());
    address.token = *token;
    note("requests need the bearer token in " + path);
  }
  endpoints_.emplace(*tracker_, settings.identity, pusher_ ? &*pusher_ : nullptr);
  const auto url = endpoints_->Start(address);
  if (url.ok()) note("serving " + *url);
  return url.status();
}

}  // namespace dowse::fleet
