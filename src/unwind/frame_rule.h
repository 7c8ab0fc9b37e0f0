// How to get from one address to its caller, reduced from DWARF call frame information.
#pragma once

#include <cstdint>
#include <vector>

#include "unwind/expression.h"

namespace dowse::unwind {

struct FrameRule {
  enum class Kind : uint8_t {
    kNoInformation,
    kOrdinary,
    kSignal,  // The caller was interrupted, so its address is not a return address.
    kRoot,
    kContextRoot,  // A root that is returned into, so it starts one byte after this address.
  };

  struct Saved {
    unsigned number;
    int64_t offset;                     // It is stored this far from the CFA,
    std::vector<Operation> expression;  // unless this gives its value.
  };

  Kind kind = Kind::kNoInformation;

  // The canonical frame address (CFA), which is the caller's stack pointer.
  unsigned cfa_register = 0;
  int64_t cfa_offset = 0;
  std::vector<Operation> cfa_expression;  // Replaces the two above.

  std::vector<Saved> saved;
};

}  // namespace dowse::unwind
