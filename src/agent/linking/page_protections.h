// Reads and changes words in the program's memory, whatever the program has done to their pages.
//
// ELF headers say only how the loader left a page. Since then the program may have hardened a table
// or opened its GOT, so the kernel is asked, and each page is left as it was found.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>

#include "agent/linking/loaded_object.h"

namespace dowse::agent {

// For one round of changes, since it remembers what it has learned.
class PageProtections {
 public:
  PageProtections() = default;
  PageProtections(const PageProtections&) = delete;
  PageProtections& operator=(const PageProtections&) = delete;
  ~PageProtections();

  std::optional<uintptr_t> Read(uintptr_t address);

  // Stores `to` if the word still holds `from`. False if its page does not allow that.
  bool Replace(const LoadedObject& object, uintptr_t address, uintptr_t from, uintptr_t to);

 private:
  struct Region {
    uintptr_t start;
    uintptr_t end;
    int protection;
  };
  struct Table;

  void ReadRegions();
  std::optional<int> ProtectionAt(uintptr_t address);

  std::array<uintptr_t, 16> readable_pages_{};
  Table* table_ = nullptr;
};

}  // namespace dowse::agent
