// The writing end of Sysprof's rings. Like the agent, it never locks, allocates or changes errno.
#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <string_view>

#include "wire/sysprof.h"

namespace dowse::api {

// False if that is not a socket.
bool OpenSysprofRings(int socket);

enum class SysprofOrder : uint8_t {
  kAny,
  kStrict,  // After all earlier such frames, and before most that follow.
};

// The parts follow a header, which this fills in. A frame that finds no room is counted, and a
// later one tells Sysprof's log.
void WriteSysprofFrame(wire::sysprof::Type type, int64_t time_ns, SysprofOrder order,
                       std::initializer_list<std::string_view> parts);

// A forked child starts with this zeroed.
struct SysprofProcess {
  std::atomic<int32_t> pid;
  std::atomic<bool> has_definitions;
};
SysprofProcess& ThisSysprofProcess();

template <typename T>
std::string_view BytesOf(const T& value) {
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

}  // namespace dowse::api
