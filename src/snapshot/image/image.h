// A process's memory and threads at one moment. None of it is to be trusted.
#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <vector>

#include "base/files.h"
#include "inspect/freeze.h"
#include "inspect/target.h"

namespace dowse::snapshot {

using inspect::Range;

inline constexpr uint64_t kHighestAddress = uint64_t{1} << 48U;

constexpr uint64_t RoundUp(uint64_t value, uint64_t step) {
  return (value + step - 1) / step * step;
}

struct Thread : inspect::FrozenThread {
  std::string name;
};

class Image {
 public:
  using RangeVisitor = std::function<void(Range)>;

  Image() = default;
  Image(const Image&) = delete;
  Image& operator=(const Image&) = delete;
  virtual ~Image() = default;

  // Gives zeros for what cannot be read, and then returns false.
  bool Read(uint64_t address, std::span<std::byte> bytes) const;

  // Visits the parts that may hold other bytes than zeros.
  virtual void ForEachFilledPart(Range range, const RangeVisitor& visit) const = 0;
  virtual uint64_t ResidentBytesIn(Range range) const;

  // Invalid if it cannot be had.
  virtual UniqueFd OpenFileOf(const process::Region& region) const = 0;

  const process::Region* RegionAt(uint64_t address) const;
  bool IsMapped(Range range) const;

  // Private, writable and of no file. Neighbours are joined.
  std::vector<Range> AnonymousMemory() const;

  pid_t pid = 0;
  std::vector<std::string> command;
  std::vector<process::Region> regions;  // Sorted and apart. Without devices and dowse's own.
  std::vector<Thread> threads;
  std::vector<uint64_t> kernel_words;  // What the kernel keeps for the program.
  uint64_t program_headers = 0;        // The executable's address of them.
  std::vector<std::string> flaws;      // Sentences on what is missing,
  std::vector<std::string> remarks;    // and on what only costs names.

 protected:
  // Returns how many bytes it has read.
  virtual size_t ReadSome(uint64_t address, std::span<std::byte> bytes) const = 0;
};

// The parts of `ranges` that are in none of `taken`. `ranges` are sorted and apart.
std::vector<Range> Without(std::span<const Range> ranges, std::vector<Range> taken);

}  // namespace dowse::snapshot
