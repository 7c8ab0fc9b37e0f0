#include "daemon/shares.h"

#include <algorithm>
#include <functional>
#include <tuple>
#include <utility>

namespace dowse::daemon {

Shares::Shares(std::vector<StoredFile> files, uint64_t budget, uint64_t cap,
               std::optional<uid_t> newcomer)
    : budget_(budget), cap_(cap) {
  if (newcomer) users_[*newcomer];
  // A file larger than the cap cannot stay, so its owner's others need not go before it. Then come
  // closed files, oldest first, and then open ones, largest first.
  std::ranges::sort(files, std::greater(), [cap](const StoredFile& file) {
    return std::tuple(file.bytes <= cap, file.is_open, file.is_open ? UINT64_MAX - file.bytes : 0,
                      file.modified);
  });
  for (StoredFile& file : files) {
    User& user = users_[file.owner];
    user.bytes += file.bytes;
    total_ += file.bytes;
    user.files.push_back(std::move(file));
  }
}

std::optional<StoredFile> Shares::TakeVictim() {
  if (total_ <= budget_) return std::nullopt;
  User* largest = nullptr;
  for (auto& [uid, user] : users_) {
    if (user.bytes <= share() || user.files.empty()) continue;
    if (user.files.back().is_open && total_ <= cap_) continue;
    if (largest == nullptr || user.bytes > largest->bytes) largest = &user;
  }
  if (largest == nullptr) return std::nullopt;
  StoredFile file = std::move(largest->files.back());
  largest->files.pop_back();
  return file;
}

void Shares::NoteDeleted(const StoredFile& file) {
  users_.at(file.owner).bytes -= file.bytes;
  total_ -= file.bytes;
}

}  // namespace dowse::daemon
