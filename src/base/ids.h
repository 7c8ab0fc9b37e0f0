// Tables indexed by typed ids, so that a frame's number cannot be used as a stack's.
#pragma once

#include <cstddef>
#include <cstdint>
#include <utility>
#include <vector>

namespace dowse {

template <typename Id>
constexpr uint32_t IndexOf(Id id) {
  return static_cast<uint32_t>(id);
}

// Id zero means "none", and has a default value.
template <typename Id, typename T>
class Table {
 public:
  Table() : rows_(1) {}
  explicit Table(size_t size) : rows_(size) {}

  Id Add(T row) {
    rows_.push_back(std::move(row));
    return static_cast<Id>(rows_.size() - 1);
  }

  T& operator[](Id id) { return rows_[IndexOf(id)]; }
  const T& operator[](Id id) const { return rows_[IndexOf(id)]; }

  // Both count the row for id zero.
  size_t size() const { return rows_.size(); }
  bool Has(uint64_t index) const { return index < rows_.size(); }

  struct Cursor {
    uint32_t index;
    Id operator*() const { return static_cast<Id>(index); }
    void operator++() { ++index; }
    bool operator==(const Cursor&) const = default;
  };
  struct Ids {
    Cursor first;
    Cursor last;
    Cursor begin() const { return first; }
    Cursor end() const { return last; }
  };
  Ids ids() const { return {{1}, {static_cast<uint32_t>(rows_.size())}}; }

 private:
  std::vector<T> rows_;
};

}  // namespace dowse
