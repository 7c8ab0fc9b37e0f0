// dowse symbolize
#include <fcntl.h>
#include <sys/file.h>
#include <sys/sendfile.h>

#include <filesystem>
#include <map>

#include "base/output_file.h"
#include "base/progress.h"
#include "base/text.h"
#include "base/units.h"
#include "capture/reader.h"
#include "capture/symbols_builder.h"
#include "cli/commands.h"
#include "cli/messages.h"
#include "symbols/binary_search.h"
#include "symbols/symbolizer.h"

namespace dowse::cli {
namespace {

using capture::FrameId;
using capture::Model;

enum class Knowledge : uint8_t { kNothing, kFunction, kLine };

template <typename Locations>
Knowledge KnowledgeIn(const Locations& locations) {
  if (locations.empty()) return Knowledge::kNothing;
  return locations.front().line != 0 ? Knowledge::kLine : Knowledge::kFunction;
}

struct NewNames {
  std::string chunks;
  uint64_t improved = 0;
  uint64_t unnamed = 0;
  std::vector<std::string> unnamed_modules;
};

// A name is only ever replaced by a better one.
NewNames LookUp(const Model& model, const std::vector<std::string>& directories) {
  std::map<capture::ModuleId, std::map<FrameId, Knowledge>> wanted;
  for (const FrameId id : model.frames.ids()) {
    const capture::Frame& frame = model.frames[id];
    const Knowledge known = KnowledgeIn(model.LocationsOf(frame));
    if (!frame.is_cut() && known != Knowledge::kLine) wanted[frame.module][id] = known;
  }
  const symbols::BinarySearch search(directories);
  capture::SymbolsBuilder builder;
  capture::ChunkEncoder encoder;
  NewNames result;
  for (auto& [module, frames] : wanted) {
    for (const auto& binary :
         search.Find(model.modules[module].build_id(), model.modules[module].path())) {
      symbols::Symbolizer symbolizer(binary, directories);
      for (auto& [frame, known] : frames) {
        if (known == Knowledge::kLine) continue;
        const auto locations = symbolizer.Describe(model.frames[frame].address);
        if (KnowledgeIn(locations) <= known) continue;
        known = KnowledgeIn(locations);
        builder.Add(frame, locations);
        if (builder.full()) result.chunks += encoder.Encode(builder.Take());
      }
    }
    const uint64_t unnamed_before = result.unnamed;
    for (const auto& [frame, known] : frames) {
      if (known == Knowledge::kNothing) ++result.unnamed;
      if (known != KnowledgeIn(model.LocationsOf(model.frames[frame]))) ++result.improved;
    }
    if (result.unnamed != unnamed_before)
      result.unnamed_modules.emplace_back(BaseName(model.modules[module].path()));
  }
  if (!builder.empty()) result.chunks += encoder.Encode(builder.Take());
  return result;
}

Status Replace(const std::string& name, int original, off_t kept_bytes, const std::string& added) {
  return WriteOutput(name, [&](int copy) {
    for (off_t offset = 0; offset < kept_bytes;) {
      if (sendfile(copy, original, &offset, kept_bytes - offset) <= 0) return false;
    }
    return WriteAll(copy, added);
  });
}

}  // namespace

Status Symbolize(const SymbolizeArguments& arguments) {
  for (const std::string& directory : arguments.debug_directories) {
    if (std::error_code ignored; !std::filesystem::is_directory(directory, ignored))
      return Error("--debug-dir {} is not a directory", directory);
  }
  const UniqueFd file(open(arguments.file.c_str(), O_RDONLY | O_CLOEXEC));
  if (!file.valid()) return SystemError("cannot open {}", arguments.file);
  if (flock(file.get(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK)
    return Error("{} is still being written", arguments.file);
  const auto model = capture::ReadCapture(file.get(), arguments.file, capture::Detail::kTotals);
  DOWSE_TRY(model.status());
  if (model->integrity == capture::Integrity::kDamaged) {
    return Error("{} is damaged after byte {}; rewriting it would lose the rest", arguments.file,
                 model->readable_bytes);
  }
  ReportProgress("looking up names");
  const NewNames names = LookUp(*model, arguments.debug_directories);
  if (names.improved != 0)
    DOWSE_TRY(Replace(arguments.file, file.get(), static_cast<off_t>(model->readable_bytes),
                      names.chunks));
  PrintNote(fmt::format("added names or lines to {}", Counted(names.improved, "frame", "frames")));
  if (names.unnamed != 0) {
    PrintNote(fmt::format("{} no name, in {}; try --debug-dir or DEBUGINFOD_URLS",
                          Counted(names.unnamed, "frame still has", "frames still have"),
                          Shortened(Printable(ShellWords(names.unnamed_modules)), 200)));
  }
  return {};
}

}  // namespace dowse::cli
