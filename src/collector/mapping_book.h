// What one process has mapped through the hooks. The program's own mappings are also counted, as
// the blocks of a heap that is never added to another.
#pragma once

#include <cstdint>
#include <map>
#include <vector>

#include "collector/books.h"
#include "inspect/layout.h"
#include "wire/records.h"

namespace dowse::collector {

class MappingBook {
 public:
  MappingBook(Books& books, capture::ProcessId process)
      : books_(books), account_(books.Open(process, capture::HeapId::kMappings)) {}

  // False if the record makes no sense.
  bool Apply(const wire::MappingRecord& record, Owner owner, capture::StackId stack);

  // The tag of an own mapping is its cell.
  std::vector<inspect::Piece> Pieces() const;

  Account& account() { return account_; }
  const Account& account() const { return account_; }

 private:
  struct Entry {
    uint64_t end;
    uint64_t time;
    wire::MappingKind kind;
  };

  void Add(uint64_t start, Entry entry, capture::CellId cell);
  void Remove(inspect::Range range, uint64_t until);

  Books& books_;
  Account account_;
  std::map<uint64_t, Entry> entries_;
};

}  // namespace dowse::collector
