// A process's memory cgroup, and how much more memory it and the host can take.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <filesystem>
#include <optional>
#include <vector>

namespace dowse::process {

struct MemoryCgroup {
  std::filesystem::path folder;  // Where it would be. Empty if it is out of sight.
  bool is_version_1 = false;
};
MemoryCgroup MemoryCgroupOf(pid_t pid);

// The files of that name in its folder and those above. The controller may be enabled only further
// up, and a container sees only its own cgroup.
std::vector<std::filesystem::path> OnTheWayUp(const std::filesystem::path& file);

// Both count the cached files that the kernel can drop. Nothing means that there is no limit.
std::optional<uint64_t> RoomInCgroupOf(pid_t pid);
uint64_t RoomOnHost();

}  // namespace dowse::process
