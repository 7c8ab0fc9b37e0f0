// A pool whose functions the user has named, as in
//
//     pg:alloc=palloc(size),alloc=MemoryContextAlloc(_,size),realloc=repalloc(ptr,size),free=pfree(ptr)
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/status.h"
#include "wire/entry_points.h"

namespace dowse::patching {

struct Pool {
  struct Function {
    std::string name;
    wire::EntryPoint entry;  // Without its name.
  };

  std::string name;
  std::vector<Function> functions;

  bool has_free() const;
};

Result<Pool> ParsePool(std::string_view text);
Result<std::vector<Pool>> ParsePools(std::span<const std::string> texts);

}  // namespace dowse::patching
