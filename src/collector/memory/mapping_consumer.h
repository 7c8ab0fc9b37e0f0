// What one process has mapped through the hooks. The program's own mappings are also counted, as
// the blocks of a heap that is never added to another.
#pragma once

#include <cstdint>
#include <map>
#include <vector>

#include "collector/counting/aggregator.h"
#include "inspect/layout.h"
#include "wire/records.h"

namespace dowse::collector {

class MappingConsumer {
 public:
  MappingConsumer(Aggregator& aggregator, capture::ProcessId process)
      : aggregator_(aggregator), account_(aggregator.Open(process, capture::HeapId::kMappings)) {}

  // False if the record makes no sense.
  bool Apply(const wire::MappingRecord& record, Owner owner, capture::StackId stack);

  // The tag of an own mapping is its cell.
  std::vector<inspect::Piece> Pieces() const;

  ProcessHeap& account() { return account_; }
  const ProcessHeap& account() const { return account_; }

 private:
  struct Entry {
    uint64_t end;
    uint64_t time;
    wire::MappingKind kind;
  };

  void Add(uint64_t start, Entry entry, capture::CellId cell);
  void Remove(inspect::Range range, uint64_t until);

  Aggregator& aggregator_;
  ProcessHeap account_;
  std::map<uint64_t, Entry> entries_;
};

}  // namespace dowse::collector
