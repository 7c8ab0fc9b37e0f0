// The stack as the thread last sent it, so that the next copy can leave out what has not changed.
#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>

#include "agent/system.h"
#include "arch/cpu.h"
#include "wire/records.h"

namespace dowse::agent {

class SentStack {
 public:
  // Call it when the writer changes rings, since the collector keeps a base for each.
  void Forget() { bytes_ = 0; }
  bool is_empty() const { return bytes_ == 0; }

  // How many bytes at the end of that part of the stack are as they were sent.
  size_t SharedBytes(uintptr_t start, size_t bytes) const {
    constexpr size_t kWord = sizeof(uintptr_t);
    constexpr size_t kLine = 64;
    const size_t most = start + bytes == end_ ? std::min(bytes, bytes_) : 0;
    size_t shared = 0;
    for (; shared + kLine <= most; shared += kLine) {
      const uintptr_t* sent = words_.end() - (shared + kLine) / kWord;
      uintptr_t difference = 0;
#pragma GCC unroll 8
      for (size_t i = 0; i < kLine / kWord; ++i)
        difference |= sent[i] ^ Load(end_ - shared - kLine + i * kWord);
      if (difference != 0) break;
    }
    return shared;
  }

  // The walk's stamp, if those bytes were found to mention no unannounced library. Otherwise zero.
  uint64_t search_stamp() const { return search_stamp_; }

  // `commit` gets the address of the bytes that are not shared. It may never return, if a signal
  // handler jumps away.
  template <typename Commit>
  void Send(uintptr_t start, size_t bytes, size_t shared, uint64_t stamp, Commit commit) {
    Forget();
    std::atomic_signal_fence(std::memory_order_seq_cst);
    uintptr_t* first = words_.end() - bytes / sizeof(uintptr_t);
    arch::CopyBytes(first, start, bytes - shared);
    end_ = start + bytes;
    search_stamp_ = stamp;
    commit(reinterpret_cast<uintptr_t>(first));
    std::atomic_signal_fence(std::memory_order_seq_cst);
    bytes_ = bytes;
  }

 private:
  uintptr_t end_;
  size_t bytes_;
  uint64_t search_stamp_;
  std::array<uintptr_t, wire::kMaxStackCopyBytes / sizeof(uintptr_t)>
      words_;  // Filled from its end.
};

}  // namespace dowse::agent
