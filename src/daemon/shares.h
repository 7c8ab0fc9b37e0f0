// Decides which captures must go, so that the folder fits its cap and no user crowds out another.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <utility>
#include <vector>

namespace dowse::daemon {

struct StoredFile {
  std::filesystem::path path;
  uid_t owner = 0;
  uint64_t bytes = 0;
  std::pair<time_t, long> modified;
  bool is_open = false;
};

// The budget is split equally among the users who have files. A user may hold more than that share
// for as long as the sum fits.
class Shares {
 public:
  // Closed files go when the sum passes `budget`, and open ones only when it passes `cap`.
  // `newcomer` has a share even without files.
  Shares(std::vector<StoredFile> files, uint64_t budget, uint64_t cap,
         std::optional<uid_t> newcomer);

  // The next file to delete, which is always that of a user who is over the share. It is offered
  // once, and counts until `NoteDeleted`.
  std::optional<StoredFile> TakeVictim();
  void NoteDeleted(const StoredFile& file);

  bool MayOpen(uid_t user) const { return total_ <= budget_ || held_by(user) <= share(); }
  uint64_t held_by(uid_t user) const { return users_.at(user).bytes; }
  uint64_t share() const { return budget_ / users_.size(); }

 private:
  struct User {
    uint64_t bytes = 0;
    std::vector<StoredFile> files;  // The last is the first to go.
  };

  uint64_t budget_;
  uint64_t cap_;
  uint64_t total_ = 0;
  std::map<uid_t, User> users_;
};

}  // namespace dowse::daemon
