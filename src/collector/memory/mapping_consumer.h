// What one process has mapped through the hooks. The program's own mappings are also counted, as
// the blocks of a heap that is never added to another.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <map>
#include <vector>

#include "collector/counting/consumer.h"
#include "inspect/layout.h"
#include "wire/records.h"

namespace dowse::collector {

class MappingConsumer final : public Consumer {
 public:
  MappingConsumer(capture::ProcessId process, Aggregator& aggregator)
      : aggregator_(aggregator), heap_(aggregator.Open(process, capture::HeapId::kMappings)) {}

  bool Take(const wire::MappingRecord& record, const Origin& origin);

  // For when records have been dropped. A lost unmapping would otherwise show as a leak.
  void ForgetUnmapped(pid_t pid);

  double own_bytes() const { return heap_.live_bytes; }

  // The tag of an own mapping is its cell.
  std::vector<inspect::Piece> Pieces() const;

  void Flush() override { aggregator_.FlushPeak(heap_); }
  void CarryOver(const NewIds& ids) override { aggregator_.CarryOver(heap_, {}, ids); }
  void Close() override { aggregator_.Close(heap_); }
  uint64_t held_bytes() const override;

 private:
  struct Entry {
    uint64_t end;
    uint64_t time;
    wire::MappingKind kind;
  };

  void Add(uint64_t start, Entry entry, capture::CellId cell);
  void Remove(inspect::Range range, uint64_t until);

  Aggregator& aggregator_;
  ProcessHeap heap_;
  std::map<uint64_t, Entry> entries_;
};

}  // namespace dowse::collector
