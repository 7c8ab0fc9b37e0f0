// C++ wrappers for dowse's event API. They need C++11.
#pragma once

#include <dowse/dowse.h>

#include <type_traits>

namespace dowse {

// Times its own life. The texts must last as long.
class Span {
 public:
  Span(const char* group, const char* name, const char* message = nullptr)
      : group_(group), name_(name), message_(message), span_(dowse_span_begin()) {}
  Span(const Span&) = delete;
  Span& operator=(const Span&) = delete;
  ~Span() { dowse_span_end(span_, group_, name_, message_); }

 private:
  const char* group_;
  const char* name_;
  const char* message_;
  mutable dowse_span span_;  // Otherwise GCC keeps a const Span in memory, and stores all of it.
};

// Tags the thread's samples for as long as it lives.
class Label {
 public:
  Label(const char* key, const char* value)
      : label_(dowse_is_recording() ? dowse_label_begin(key, value) : 0) {}
  Label(const Label&) = delete;
  Label& operator=(const Label&) = delete;
  ~Label() {
    if (label_ != 0) dowse_label_end(label_);
  }

 private:
  dowse_label label_;
};

template <typename Number>
class Counter {
 public:
  Counter(const char* group, const char* name, const char* description = nullptr)
      : id_(dowse_counters_reserve(1)) {
    dowse_counter_define(
        id_, std::is_floating_point<Number>::value ? DOWSE_COUNTER_DOUBLE : DOWSE_COUNTER_INTEGER,
        group, name, description);
  }

  void Set(Number number) const {
    if (!dowse_is_recording()) return;
    dowse_counter_value value;
    if (std::is_floating_point<Number>::value) {
      value.real = static_cast<double>(number);
    } else {
      value.integer = static_cast<int64_t>(number);
    }
    dowse_counters_set(&id_, &value, 1);
  }

 private:
  dowse_counter id_;
};

class Heap {
 public:
  explicit Heap(const char* name) : heap_(dowse_heap_register(name)) {}

  // Always inlined, so that the caller is the block's site.
  __attribute__((always_inline)) void Allocated(const void* block, size_t size) const {
    if (dowse_is_recording()) dowse_heap_allocated(heap_, reinterpret_cast<uintptr_t>(block), size);
    __asm__ volatile("");  // A tail call would take the caller off the stack.
  }
  void Freed(const void* block) const {
    if (dowse_is_recording()) dowse_heap_freed(heap_, reinterpret_cast<uintptr_t>(block));
  }

 private:
  dowse_heap heap_;
};

}  // namespace dowse
