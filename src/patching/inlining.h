// Finds the functions that use an allocator without passing through its entry points. Each search
// gives the start of one such function.
#pragma once

#include <absl/functional/function_ref.h>

#include <cstdint>
#include <optional>

#include "patching/call_graph.h"

namespace dowse::patching {

using IsInside = absl::FunctionRef<bool(uint64_t function)>;

// The parts and variants that a compiler has made of these functions, but for their cold parts.
Functions ClonesOf(const Module& module, const std::set<std::string_view>& names);

// One that calls any of `internals` directly. An inlined fast path still calls the slow one.
std::optional<uint64_t> FindOutsideCaller(Module& module, const Functions& internals,
                                          IsInside is_inside);

// One that any of `entries` was inlined into, by what DWARF says. That can take long to read.
std::optional<uint64_t> FindInlinedCopy(Module& module, const Functions& entries,
                                        IsInside is_inside);

}  // namespace dowse::patching
