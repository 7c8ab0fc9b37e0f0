// Keeps uncompressed copies of debug files in the user's cache folder.
//
// Distributions compress them, and libdw inflates all of a file to name one address. For libc that
// takes longer than all the rest of a short recording. A copy is mapped, and read only in part.
#pragma once

#include "base/files.h"
#include "elf/binary.h"

namespace dowse::symbols {

// A descriptor of the copy, which is made if need be. If the file is not compressed or is too
// large, or the folder cannot be used, it is one of the file itself.
UniqueFd OpenInflated(const elf::Binary& debug_file);

}  // namespace dowse::symbols
