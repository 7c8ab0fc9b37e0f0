#include "collector/rings/shared_view.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include <algorithm>
#include <bit>

namespace dowse::collector {

std::unique_ptr<SharedView> SharedView::Map(int fd, uint32_t ring_bytes) {
  const int seals = fcntl(fd, F_GET_SEALS);
  struct stat status {};
  if (seals < 0 || (seals & F_SEAL_SHRINK) == 0 || fstat(fd, &status) != 0 ||
      wire::RingsIn(status.st_size, ring_bytes) == 0) {
    return nullptr;
  }
  void* start =
      mmap(nullptr, wire::RingOffset(1, ring_bytes), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
  if (start == MAP_FAILED) return nullptr;
  auto* memory = static_cast<wire::SharedMemory*>(start);
  return std::make_unique<SharedView>(memory, reinterpret_cast<std::byte*>(memory + 1),
                                      wire::RingsIn(status.st_size, ring_bytes), ring_bytes,
                                      status.st_ino);
}

SharedView::~SharedView() {
  if (rings_ == reinterpret_cast<std::byte*>(memory_ + 1)) {
    munmap(memory_, sizeof *memory_ + ring_count_ * ring_bytes_);
  } else {
    munmap(rings_, ring_count_ * ring_bytes_);
    munmap(memory_, sizeof *memory_);
  }
}

bool SharedView::Cover(uint32_t count) {
  if (count <= ring_count_) return true;
  if (count > most_rings_) return false;
  count = std::min(std::bit_ceil(count), most_rings_);
  void* moved = mremap(rings_, ring_count_ * ring_bytes_, count * ring_bytes_, MREMAP_MAYMOVE);
  if (moved == MAP_FAILED) return false;
  rings_ = static_cast<std::byte*>(moved);
  ring_count_ = count;
  return true;
}

}  // namespace dowse::collector
