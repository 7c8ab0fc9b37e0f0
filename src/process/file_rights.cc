#include "process/file_rights.h"

#include <grp.h>
#include <pwd.h>
#include <sys/fsuid.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <climits>

namespace dowse::process {
namespace {

bool Assume(const FileRights& rights) {
  if (rights == FileRights::OfThisThread()) return true;
  // libc's setgroups would change every thread.
  syscall(SYS_setgroups, rights.groups.size(), rights.groups.data());
  setfsgid(rights.group);
  setfsuid(rights.user);
  return rights == FileRights::OfThisThread();
}

}  // namespace

FileRights FileRights::OfThisThread() {
  // An invalid id changes nothing, and the present one is returned.
  FileRights rights{static_cast<uid_t>(setfsuid(-1)), static_cast<gid_t>(setfsgid(-1))};
  rights.groups.resize(getgroups(0, nullptr));
  rights.groups.resize(getgroups(static_cast<int>(rights.groups.size()), rights.groups.data()));
  return rights;
}

FileRights FileRights::OfUser(uid_t user) {
  constexpr gid_t kNoGroup = 65534;
  std::vector<char> texts(64 << 10);
  passwd entry{};
  passwd* found = nullptr;
  getpwuid_r(user, &entry, texts.data(), texts.size(), &found);
  if (found == nullptr) return {user, kNoGroup};
  int count = NGROUPS_MAX;
  std::vector<gid_t> groups(count);
  groups.resize(std::max(getgrouplist(entry.pw_name, entry.pw_gid, groups.data(), &count), 0));
  std::ranges::sort(groups);  // As the kernel keeps them.
  return {user, entry.pw_gid, {groups.begin(), groups.end()}};
}

ScopedFileRights::ScopedFileRights(const FileRights& rights) : is_in_force_(Assume(rights)) {}

ScopedFileRights::~ScopedFileRights() { Assume(before_); }

}  // namespace dowse::process
