// The daemon's folder of captures, which it keeps under a cap. Any thread may use it.
#pragma once

#include <sys/types.h>

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "base/files.h"
#include "base/status.h"
#include "daemon/shares.h"

namespace dowse::daemon {

class Store {
 public:
  // Is told of each deletion.
  using Log = std::function<void(const std::string&)>;

  // Room for one file of `part_bytes` is kept free, for open files to grow into between looks.
  static Result<std::unique_ptr<Store>> Open(const std::string& directory, uint64_t most_bytes,
                                             uint64_t part_bytes, Log log);

  Store(std::filesystem::path directory, UniqueFd lock, uint64_t most_bytes, uint64_t part_bytes,
        Log log)
      : directory_(std::move(directory)),
        lock_(std::move(lock)),
        most_bytes_(most_bytes),
        budget_(most_bytes - std::min(part_bytes, most_bytes / 4)),
        log_(std::move(log)) {}

  // The recording's next file. Its earlier ones may be deleted from now on. Only a user whose open
  // files take more than their share of a full folder is refused.
  Result<UniqueFd> OpenNext(uint32_t recording, const std::string& name, uid_t owner);
  void Close(uint32_t recording);

  // Makes room for what open files have gained. It is cheap enough to call on every tick.
  void KeepUnderCap();

  // Empty if it has none yet.
  std::string PathOf(uint32_t recording);

 private:
  struct Current {
    std::filesystem::path path;
    uint32_t part = 0;
  };

  std::vector<StoredFile> ListFiles() const;
  uint64_t OpenBytes() const;
  Shares MakeRoom(std::optional<uid_t> newcomer);

  const std::filesystem::path directory_;
  UniqueFd lock_;
  const uint64_t most_bytes_;
  const uint64_t budget_;
  const Log log_;
  std::mutex mutex_;
  std::chrono::steady_clock::time_point next_look_;
  std::chrono::steady_clock::time_point next_listing_;
  uint64_t closed_bytes_ = 0;  // At the last listing.
  std::map<uint32_t, Current> current_;
};

}  // namespace dowse::daemon
