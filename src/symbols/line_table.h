// The source line of each address in one compilation unit.
//
// libdw sorts the rows of all sequences into one list. Those of discarded code are then mixed with
// live ones and cannot be told from them, so the line program is run here.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string_view>
#include <vector>

#include "symbols/range_index.h"

namespace dowse::symbols {

class LineTable {
 public:
  struct Row {
    uint64_t address = 0;
    uint32_t file = 1;  // An index into the unit's files.
    uint32_t line = 1;
  };
  using IsLive = std::function<bool(uint64_t address)>;

  // `bytes` begin at the unit's header in .debug_line. It keeps the sequences that start at a live
  // address, up to the first damage.
  LineTable(std::string_view bytes, const IsLive& is_live);

  std::optional<Row> Find(uint64_t address) const;

  // Discarded code seems to lie below this address.
  uint64_t discarded_end() const { return discarded_end_; }

 private:
  struct Sequence {
    size_t first_row;
    size_t row_count;
  };

  void EndSequence(size_t first_row, uint64_t end, const IsLive& is_live);

  std::vector<Row> rows_;
  RangeIndex<Sequence> sequences_;
  uint64_t discarded_end_ = 0;
};

}  // namespace dowse::symbols
