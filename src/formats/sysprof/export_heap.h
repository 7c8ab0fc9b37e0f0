// Sysprof wants single blocks, and a capture has sums. So blocks are made up that give those sums.
#pragma once

#include "formats/heap_history.h"
#include "formats/sysprof/export_names.h"

namespace dowse::formats::sysprof {

// At as many moments as keep the file small.
HeapHistory HistoryForBlocks(const analysis::Scope& scope);

void WriteBlocks(const analysis::Scope& scope, const HeapHistory& history, ExportNames& names,
                 FrameWriter& writer, extras::Sysprof& extras);

}  // namespace dowse::formats::sysprof
