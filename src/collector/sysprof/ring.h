// The reading end of one of Sysprof's rings. Its writer can scribble on all of it at any time.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>

#include "base/files.h"

namespace dowse::collector {

class SysprofRing {
 public:
  // Null on failure. The body must be whole pages.
  static std::unique_ptr<SysprofRing> Create(uint32_t body_bytes);

  SysprofRing(UniqueFd file, uint32_t body_bytes);
  SysprofRing(const SysprofRing&) = delete;
  SysprofRing& operator=(const SysprofRing&) = delete;
  ~SysprofRing();

  int fd() const { return file_.get(); }

  bool HasNews() const;

  // Replaces `bytes` with all that has been written since. False if the positions make no sense.
  bool Take(std::string& bytes);

  // A writer that finds no room drops its frame and tells nobody, so this is all there is to go by.
  bool was_nearly_full() const { return was_nearly_full_; }

  // Whether some process still has it mapped. If not, it must not be read again.
  bool HasWriter();

 private:
  bool Map();

  UniqueFd file_;
  uint32_t body_bytes_;
  std::span<char> memory_;
  uint32_t read_ = 0;
  bool was_nearly_full_ = false;
};

}  // namespace dowse::collector
