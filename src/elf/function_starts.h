#pragma once

#include <libelf.h>

#include <cstdint>
#include <vector>

namespace dowse::elf {

// Those that have unwind rules, in order. Even a stripped binary tells them.
std::vector<uint64_t> ReadFunctionStarts(Elf* elf);

}  // namespace dowse::elf
