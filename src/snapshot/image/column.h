// An array with an element for each block or pointer of a heap. It grows in place, where a vector
// would need twice the memory.
#pragma once

#include <sys/mman.h>

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <memory>
#include <new>
#include <span>
#include <type_traits>
#include <utility>

namespace dowse::snapshot {

template <typename T>
class Column {
  static_assert(std::is_trivially_copyable_v<T>);

 public:
  Column() = default;
  explicit Column(size_t size, T value = {}) {
    Reserve(size);
    std::fill_n(begin(), size_ = size, value);
  }
  Column(Column&& other) noexcept { *this = std::move(other); }
  Column& operator=(Column&& other) noexcept {
    Free();
    elements_ = std::exchange(other.elements_, nullptr);
    size_ = std::exchange(other.size_, 0);
    capacity_ = std::exchange(other.capacity_, 0);
    return *this;
  }
  ~Column() { Free(); }

  void push_back(T value) {
    if (size_ == capacity_) Reserve(2 * size_ + 64);
    elements_[size_++] = value;
  }
  T Pop() { return elements_[--size_]; }
  void Truncate(size_t size) { size_ = size; }

  T& operator[](size_t index) const { return std::span(elements_, size_)[index]; }
  T& back() const { return (*this)[size_ - 1]; }
  T* begin() const { return elements_; }
  T* end() const { return elements_ + size_; }
  size_t size() const { return size_; }
  bool empty() const { return size_ == 0; }

 private:
  // malloc would keep a large one's memory for later, or copy it as it grows.
  static bool IsMapped(size_t capacity) { return capacity * sizeof(T) >= 256 << 10; }

  void Reserve(size_t capacity) {
    const size_t bytes = std::max<size_t>(capacity, 1) * sizeof(T);
    void* grown = nullptr;
    if (IsMapped(capacity_)) {
      grown = mremap(elements_, capacity_ * sizeof(T), bytes, MREMAP_MAYMOVE);
    } else if (IsMapped(capacity)) {
      grown = mmap(nullptr, bytes, PROT_READ | PROT_WRITE,
                   MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
      if (grown == MAP_FAILED) throw std::bad_alloc();
      madvise(grown, bytes, MADV_HUGEPAGE);
      std::ranges::copy(*this, static_cast<T*>(grown));
      Free();
    } else {
      grown = realloc(elements_, bytes);
    }
    if (grown == nullptr || grown == MAP_FAILED) throw std::bad_alloc();
    elements_ = static_cast<T*>(grown);
    capacity_ = capacity;
  }

  void Free() {
    if (IsMapped(capacity_)) {
      munmap(elements_, capacity_ * sizeof(T));
    } else {
      free(elements_);
    }
  }

  T* elements_ = nullptr;
  size_t size_ = 0;
  size_t capacity_ = 0;
};

}  // namespace dowse::snapshot
