// Dumps that wait on the disk to be sent. They outlast the daemon. Any thread may use it.
#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <mutex>
#include <optional>
#include <string>

#include "base/status.h"

namespace dowse::fleet {

class Spool {
 public:
  Spool(std::filesystem::path folder, uint64_t most_bytes);

  // At the cap, the oldest are discarded, and that is an error too.
  Status Add(const std::string& bytes);

  struct Item {
    uint64_t number;
    std::string path;
  };
  // Numbers start at one.
  std::optional<Item> OldestAfter(uint64_t number);
  void Remove(uint64_t number, bool was_sent);

  struct Counts {
    uint64_t dumps = 0;
    uint64_t bytes = 0;
    uint64_t discarded = 0;
  };
  Counts counts();

 private:
  std::string PathOf(uint64_t number) const;
  void RemoveLocked(uint64_t number);

  const std::filesystem::path folder_;
  const uint64_t most_bytes_;
  std::mutex mutex_;
  std::map<uint64_t, uint64_t> sizes_;
  uint64_t last_number_ = 0;
  Counts counts_;
  bool is_full_ = false;
};

}  // namespace dowse::fleet
