#include "formats/export.h"

#include "formats/folded/folded.h"
#include "formats/perfetto/perfetto.h"
#include "formats/pprof/pprof.h"
#include "formats/sysprof/sysprof.h"

namespace dowse::formats {
namespace {

template <bool every_heap>
bool ExportTrace(const analysis::Profile& profile, int fd) {
  return perfetto::Export(profile, every_heap, fd);
}

}  // namespace

std::span<const ExportFormat> ExportFormats() {
  static const std::vector<ExportFormat> kFormats{
      {.name = "folded",
       .extensions = {".folded", ".collapsed", ".txt"},
       .is_text = true,
       .write = folded::Export},
      {.name = "pprof",
       .extensions = {".pb.gz", ".pprof", ".pprof.gz", ".prof", ".pb"},
       .write = pprof::Export},
      {.name = "perfetto",
       .extensions = {".pftrace", ".perfetto-trace", ".perfetto", ".trace"},
       .has_timeline = true,
       .write = ExportTrace</*every_heap=*/false>,
       .write_every_heap = ExportTrace</*every_heap=*/true>},
      {.name = "sysprof",
       .extensions = {".syscap", ".sysprof"},
       .has_timeline = true,
       .write = sysprof::Export}};
  return kFormats;
}

}  // namespace dowse::formats
