// The collector's mapping of one process's shared memory.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>

#include "wire/shared_memory.h"

namespace dowse::collector {

class SharedView {
 public:
  // Null unless the file is long enough and sealed, so that no access can raise SIGBUS.
  static std::unique_ptr<SharedView> Map(int fd, uint32_t ring_bytes);

  SharedView(wire::SharedMemory* memory, std::byte* rings, uint32_t most_rings, uint32_t ring_bytes,
             uint64_t inode)
      : memory_(memory),
        rings_(rings),
        most_rings_(most_rings),
        ring_bytes_(ring_bytes),
        inode_(inode) {}
  SharedView(const SharedView&) = delete;
  SharedView& operator=(const SharedView&) = delete;
  ~SharedView();

  wire::SharedMemory& memory() const { return *memory_; }

  uint64_t inode() const { return inode_; }

  // Makes the first `count` rings reachable, which may move them all.
  bool Cover(uint32_t count);

  std::span<std::byte> Ring(uint32_t index) const {
    return {rings_ + size_t{index} * ring_bytes_, ring_bytes_};
  }

 private:
  wire::SharedMemory* memory_;
  std::byte* rings_;
  uint32_t most_rings_;
  size_t ring_bytes_;
  uint64_t inode_;
  uint32_t ring_count_ = 1;
};

}  // namespace dowse::collector
