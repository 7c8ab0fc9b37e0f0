#include "collector/output/module_namer.h"

#include <malloc.h>
#include <sys/mman.h>

#include <algorithm>

#include "capture/stack_folder.h"
#include "capture/symbols_builder.h"
#include "symbols/debuginfod.h"

namespace dowse::collector {
namespace {

// Debug information is large, and a build runs many programs once each.
constexpr size_t kMostSymbolizers = 128;
constexpr size_t kMostAwaitedFiles = 256;

constexpr std::chrono::minutes kAskAgainAfter{30};

// libdw exits or crashes when memory is refused, as it is under `ulimit -v`.
bool HasRoomToName(const elf::Binary& binary) {
  constexpr size_t kForSeparateFiles = 48 << 20;
  struct stat status {};
  fstat(binary.fd(), &status);
  const size_t bytes = kForSeparateFiles + 4 * status.st_size;
  void* room = mmap(nullptr, bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  return room != MAP_FAILED && munmap(room, bytes) == 0;
}

}  // namespace

ModuleNamer::ModuleNamer(Sink sink, symbols::DownloadQueue::OnDone on_download)
    : sink_(std::move(sink)), downloads_(std::move(on_download)) {}

symbols::Symbolizer& ModuleNamer::SymbolizerFor(const std::shared_ptr<const elf::Binary>& binary) {
  const auto found = std::ranges::find(recent_, binary.get(), &Recent::binary);
  if (found != recent_.end()) {
    recent_.splice(recent_.begin(), recent_, found);
  } else {
    if (recent_.size() == kMostSymbolizers) recent_.pop_back();
    // Its frames are mostly folded away, and its lines would cost more than all else together.
    using Detail = symbols::Symbolizer::Detail;
    const Detail detail =
        capture::IsInterpreter(binary->path()) ? Detail::kFunctions : Detail::kLines;
    recent_.push_front(
        {binary.get(), std::make_unique<symbols::Symbolizer>(binary, std::vector<std::string>{},
                                                             symbols::Reach::kLocalFiles, detail)});
  }
  return *recent_.front().symbolizer;
}

void ModuleNamer::Name(const ModuleFrames& frames) {
  if (!HasRoomToName(*frames.binary)) return;
  symbols::Symbolizer& symbolizer = SymbolizerFor(frames.binary);
  capture::SymbolsBuilder builder;
  for (const auto& [frame, address] : frames.addresses) {
    // Readers keep the latest names of a frame, so an empty answer would erase an earlier one.
    if (const auto locations = symbolizer.Describe(address); !locations.empty())
      builder.Add(frame, locations);
    if (builder.full()) sink_(builder.Take());
  }
  if (!builder.empty()) sink_(builder.Take());
  if (const std::string& missing = symbolizer.missing_build_id(); Await(missing))
    awaited_[missing].push_back(frames);
}

// Whether the file is being downloaded, or is about to be.
bool ModuleNamer::Await(const std::string& build_id) {
  if (awaited_.contains(build_id)) return true;
  if (build_id.empty() || awaited_.size() == kMostAwaitedFiles || !symbols::MayAskServers())
    return false;
  const auto now = std::chrono::steady_clock::now();
  std::erase_if(asked_, [now](const auto& entry) { return now - entry.second > kAskAgainAfter; });
  if (!asked_.try_emplace(build_id, now).second) return false;
  unasked_.push_back(build_id);
  return true;
}

void ModuleNamer::StartDownloads() {
  for (std::string& build_id : std::exchange(unasked_, {})) downloads_.Add(std::move(build_id));
}

void ModuleNamer::NoteDownload(const std::string& build_id, bool is_cached) {
  const auto awaited = awaited_.extract(build_id);
  if (!is_cached) return;
  std::erase_if(recent_, [&](const Recent& entry) {
    return entry.symbolizer->missing_build_id() == build_id;
  });
  for (const ModuleFrames& frames : awaited.mapped()) Name(frames);
}

void ModuleNamer::ForgetFrames() {
  for (auto& [build_id, frames] : awaited_) frames.clear();
}

void ModuleNamer::StartOver(Sink sink) {
  ForgetFrames();
  sink_ = std::move(sink);
}

void ModuleNamer::DropSymbolizers() {
  recent_.clear();
  malloc_trim(0);
}

uint64_t ModuleNamer::held_bytes() const {
  uint64_t bytes = 0;
  for (const Recent& entry : recent_) bytes += entry.symbolizer->held_bytes();
  return bytes;
}

}  // namespace dowse::collector
