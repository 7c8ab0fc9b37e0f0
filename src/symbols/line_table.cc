#include "symbols/line_table.h"

#include <dwarf.h>

#include <algorithm>
#include <span>

namespace dowse::symbols {
namespace {

// What lies past the end reads as zeros.
class Cursor {
 public:
  explicit Cursor(std::string_view bytes) : bytes_(bytes) {}

  bool empty() const { return bytes_.empty(); }

  std::string_view Take(uint64_t count) {
    const std::string_view taken = bytes_.substr(0, count);
    bytes_.remove_prefix(taken.size());
    return taken;
  }

  uint64_t Fixed(size_t count) {
    uint64_t value = 0;
    Take(count).copy(reinterpret_cast<char*>(&value), sizeof value);
    return value;
  }

  // A signed number is returned in two's complement.
  uint64_t Leb128(bool is_signed = false) {
    uint64_t value = 0;
    for (unsigned shift = 0; shift < 64; shift += 7) {
      const uint64_t byte = Fixed(1);
      value |= (byte & 0x7fU) << shift;
      if (byte >= 0x80) continue;
      return is_signed && byte >= 0x40 ? value | (~uint64_t{0x7f} << shift) : value;
    }
    return value;
  }

 private:
  std::string_view bytes_;
};

// The state machine of DWARF 5, section 6.2, with only the registers that a row needs.
class LineProgram {
 public:
  enum class Step : uint8_t { kNothing, kRow, kEndOfSequence };

  explicit LineProgram(std::string_view bytes) {
    Cursor section(bytes);
    uint64_t length = section.Fixed(4);
    const size_t offset_bytes = length == UINT32_MAX ? 8 : 4;
    if (offset_bytes == 8) length = section.Fixed(8);
    Cursor unit(section.Take(length));
    const uint64_t version = unit.Fixed(2);
    if (version >= 5) unit.Take(2);  // The sizes of addresses and segments.
    Cursor header(unit.Take(unit.Fixed(offset_bytes)));
    instruction_bytes_ = header.Fixed(1);
    header.Take(version >= 4 ? 2 : 1);  // Operations per instruction, and is_stmt.
    line_base_ = header.Fixed(1);
    if (line_base_ >= 0x80) line_base_ -= 0x100;  // It is signed, and lines wrap around.
    line_range_ = header.Fixed(1);
    opcode_base_ = header.Fixed(1);
    operand_counts_ = header.Take(opcode_base_ - 1);
    if (version >= 2 && version <= 5 && line_range_ != 0 &&
        operand_counts_.size() + 1 == opcode_base_)
      code_ = unit;
  }

  bool has_ended() const { return code_.empty(); }
  const LineTable::Row& row() const { return row_; }
  void StartSequence() { row_ = {}; }

  Step Run() {
    const uint32_t opcode = code_.Fixed(1);
    if (opcode >= opcode_base_) {
      Advance((opcode - opcode_base_) / line_range_);
      row_.line += line_base_ + (opcode - opcode_base_) % line_range_;
      return Step::kRow;
    }
    switch (opcode) {
      case 0:
        return RunExtended(Cursor(code_.Take(code_.Leb128())));
      case DW_LNS_copy:
        return Step::kRow;
      case DW_LNS_advance_pc:
        Advance(code_.Leb128());
        break;
      case DW_LNS_advance_line:
        row_.line += code_.Leb128(/*is_signed=*/true);
        break;
      case DW_LNS_set_file:
        row_.file = code_.Leb128();
        break;
      case DW_LNS_const_add_pc:
        Advance((UINT8_MAX - opcode_base_) / line_range_);
        break;
      case DW_LNS_fixed_advance_pc:
        row_.address += code_.Fixed(2);
        break;
      default:
        for (auto left = static_cast<uint8_t>(operand_counts_[opcode - 1]); left != 0; --left)
          code_.Leb128();
    }
    return Step::kNothing;
  }

 private:
  void Advance(uint64_t instructions) { row_.address += instructions * instruction_bytes_; }

  Step RunExtended(Cursor instruction) {
    const uint64_t opcode = instruction.Fixed(1);
    if (opcode == DW_LNE_set_address) row_.address = instruction.Fixed(8);
    return opcode == DW_LNE_end_sequence ? Step::kEndOfSequence : Step::kNothing;
  }

  Cursor code_{""};
  uint64_t instruction_bytes_ = 0;
  uint32_t line_base_ = 0;
  uint32_t line_range_ = 0;
  uint32_t opcode_base_ = 0;
  std::string_view operand_counts_;
  LineTable::Row row_;
};

}  // namespace

LineTable::LineTable(std::string_view bytes, const IsLive& is_live) {
  size_t first_row = 0;
  for (LineProgram program(bytes); !program.has_ended();) {
    const LineProgram::Step step = program.Run();
    const Row& row = program.row();
    if (step == LineProgram::Step::kEndOfSequence) {
      EndSequence(first_row, row.address, is_live);
      first_row = rows_.size();
      program.StartSequence();
    } else if (step == LineProgram::Step::kRow) {
      // Of several rows for one address, only the last has instructions.
      if (rows_.size() == first_row || row.address > rows_.back().address) {
        rows_.push_back(row);
      } else if (row.address == rows_.back().address) {
        rows_.back() = row;
      }
    }
  }
  rows_.shrink_to_fit();
  sequences_.Sort();
}

void LineTable::EndSequence(size_t first_row, uint64_t end, const IsLive& is_live) {
  if (rows_.size() == first_row) return;
  if (const uint64_t start = rows_[first_row].address; is_live(start)) {
    sequences_.Add(start, end, {first_row, rows_.size() - first_row});
  } else {
    discarded_end_ = std::max(discarded_end_, end);
    rows_.resize(first_row);
  }
}

std::optional<LineTable::Row> LineTable::Find(uint64_t address) const {
  std::optional<Row> found;
  sequences_.Find(address, [&](const Sequence& sequence) {
    const auto rows = std::span(rows_).subspan(sequence.first_row, sequence.row_count);
    found = std::ranges::upper_bound(rows, address, {}, &Row::address)[-1];
    return true;
  });
  return found;
}

}  // namespace dowse::symbols
