#include "collector/sysprof/ring.h"

#include <fcntl.h>
#include <sys/mman.h>

#include <algorithm>
#include <utility>

#include "arch/pages.h"
#include "wire/shared_memory.h"
#include "wire/sysprof.h"

namespace dowse::collector {
namespace {

using wire::sysprof::RingHeader;

constexpr uint32_t kLargestUsualReservation = 8192;

}  // namespace

std::unique_ptr<SysprofRing> SysprofRing::Create(uint32_t body_bytes) {
  UniqueFd file(memfd_create("dowse-sysprof", MFD_CLOEXEC | MFD_ALLOW_SEALING));
  if (ftruncate(file.get(), static_cast<off_t>(kPageBytes + body_bytes)) != 0 ||
      fcntl(file.get(), F_ADD_SEALS, F_SEAL_SHRINK) != 0)
    return nullptr;
  auto ring = std::make_unique<SysprofRing>(std::move(file), body_bytes);
  if (!ring->Map()) return nullptr;
  new (ring->memory_.data()) RingHeader{0, 0, static_cast<uint32_t>(kPageBytes), body_bytes};
  return ring;
}

SysprofRing::SysprofRing(UniqueFd file, uint32_t body_bytes)
    : file_(std::move(file)), body_bytes_(body_bytes) {}

SysprofRing::~SysprofRing() {
  if (!memory_.empty()) munmap(memory_.data(), memory_.size());
}

bool SysprofRing::Map() {
  const size_t bytes = kPageBytes + body_bytes_;
  void* start = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, fd(), 0);
  if (start != MAP_FAILED) memory_ = {static_cast<char*>(start), bytes};
  return start != MAP_FAILED;
}

bool SysprofRing::HasNews() const {
  return reinterpret_cast<const RingHeader*>(memory_.data())->written != read_;
}

bool SysprofRing::Take(std::string& bytes) {
  auto& header = *reinterpret_cast<RingHeader*>(memory_.data());
  const char* body = memory_.data() + kPageBytes;
  const auto unread_up_to = [this](uint32_t position) {
    return (position + body_bytes_ - read_) % body_bytes_;
  };
  bytes.clear();
  const uint32_t written = header.written.load(std::memory_order_acquire);
  if (written >= body_bytes_ || written % 8 != 0) return false;
  if (written == read_) return true;
  const uint32_t unread = unread_up_to(written);
  bytes.append(body + read_, std::min(unread, body_bytes_ - read_));
  bytes.append(body, unread - bytes.size());
  read_ = written;
  header.read = read_;
  was_nearly_full_ |=
      unread + unread_up_to(header.written % body_bytes_) + kLargestUsualReservation > body_bytes_;
  return true;
}

// The kernel refuses this seal while the file has a writable mapping.
bool SysprofRing::HasWriter() {
  munmap(memory_.data(), memory_.size());
  memory_ = {};
  return fcntl(fd(), F_ADD_SEALS, F_SEAL_WRITE) != 0 && errno == EBUSY && Map();
}

}  // namespace dowse::collector
