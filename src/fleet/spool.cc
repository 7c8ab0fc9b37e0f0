#include "fleet/spool.h"

#include <absl/strings/numbers.h>

#include "base/files.h"
#include "base/output_file.h"

namespace dowse::fleet {

Spool::Spool(std::filesystem::path folder, uint64_t most_bytes)
    : folder_(std::move(folder)), most_bytes_(most_bytes) {
  std::error_code error;
  std::filesystem::create_directory(folder_, error);
  std::filesystem::permissions(folder_, std::filesystem::perms::owner_all, error);
  for (const auto& entry : std::filesystem::directory_iterator(folder_, error)) {
    uint64_t number = 0;
    if (!absl::SimpleAtoi(entry.path().stem().string(), &number) || number == 0 ||
        entry.path() != PathOf(number))
      continue;
    counts_.bytes += sizes_[number] = entry.file_size(error);
    last_number_ = std::max(last_number_, number);
  }
}

std::string Spool::PathOf(uint64_t number) const {
  return folder_ / fmt::format("{}.dump", number);
}

Status Spool::Add(const std::string& bytes) {
  const std::lock_guard lock(mutex_);
  const bool was_full = is_full_;
  for (; !sizes_.empty() && counts_.bytes + bytes.size() > most_bytes_; ++counts_.discarded) {
    RemoveLocked(sizes_.begin()->first);
    is_full_ = true;
  }
  Status status = WriteOutput(PathOf(++last_number_), [&](int fd) { return WriteAll(fd, bytes); });
  if (!status.ok()) {
    ++counts_.discarded;
    return status;
  }
  counts_.bytes += sizes_[last_number_] = bytes.size();
  if (was_full || !is_full_) return {};
  return Error(
      "the unsent dumps have reached --max-unsent, so the oldest are discarded from now on");
}

std::optional<Spool::Item> Spool::OldestAfter(uint64_t number) {
  const std::lock_guard lock(mutex_);
  const auto next = sizes_.upper_bound(number);
  if (next == sizes_.end()) return std::nullopt;
  return Item{next->first, PathOf(next->first)};
}

void Spool::Remove(uint64_t number, bool was_sent) {
  const std::lock_guard lock(mutex_);
  if (!was_sent && sizes_.contains(number)) ++counts_.discarded;
  RemoveLocked(number);
  is_full_ = is_full_ && !sizes_.empty();
}

void Spool::RemoveLocked(uint64_t number) {
  if (const auto entry = sizes_.extract(number)) counts_.bytes -= entry.mapped();
  unlink(PathOf(number).c_str());
}

Spool::Counts Spool::counts() {
  const std::lock_guard lock(mutex_);
  return {sizes_.size(), counts_.bytes, counts_.discarded};
}

}  // namespace dowse::fleet
