// The daemon's folder of captures, which it keeps under a cap. Any thread may use it.
#pragma once

#include <sys/types.h>

#include <chrono>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <string>

#include "base/files.h"
#include "base/status.h"

namespace dowse::daemon {

class Store {
 public:
  // Is told of each deletion.
  using Log = std::function<void(const std::string&)>;

  // Room for `part_bytes` is kept for each file that is being written.
  static Result<std::unique_ptr<Store>> Open(const std::string& directory, uint64_t most_bytes,
                                             uint64_t part_bytes, Log log);

  Store(std::filesystem::path directory, UniqueFd lock, uint64_t most_bytes, uint64_t part_bytes,
        Log log)
      : directory_(std::move(directory)),
        lock_(std::move(lock)),
        most_bytes_(most_bytes),
        part_bytes_(part_bytes),
        log_(std::move(log)) {}

  // The recording's next file. Its earlier ones may be deleted from now on.
  Result<UniqueFd> OpenNext(uint32_t recording, const std::string& name, uid_t owner);
  void Close(uint32_t recording);

  // Makes room for what open files have gained. It looks once a second at most.
  void KeepUnderCap();

  // Empty if it has none yet.
  std::string PathOf(uint32_t recording);

 private:
  struct Current {
    std::filesystem::path path;
    uint32_t part = 0;
  };

  Status MakeRoom(uint64_t wanted_bytes);

  const std::filesystem::path directory_;
  const UniqueFd lock_;
  const uint64_t most_bytes_;
  const uint64_t part_bytes_;
  const Log log_;
  std::mutex mutex_;
  std::chrono::steady_clock::time_point next_look_;
  std::map<uint32_t, Current> current_;
};

}  // namespace dowse::daemon
