// Names frames from local files at once, and again when a debuginfod server has sent more.
#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <list>
#include <map>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "capture/chunks.h"
#include "capture/ids.h"
#include "symbols/download_queue.h"
#include "symbols/symbolizer.h"

namespace dowse::collector {

struct ModuleFrames {
  std::shared_ptr<const elf::Binary> binary;
  std::vector<std::pair<capture::FrameId, uint64_t>> addresses;
};

// It belongs to one thread.
class ModuleNamer {
 public:
  using Sink = std::function<void(capture::Chunk)>;

  // `on_download` is called on another thread, and must have this one call `NoteDownload`.
  ModuleNamer(Sink sink, symbols::DownloadQueue::OnDone on_download);

  void Name(const ModuleFrames& frames);

  // Asks the servers for the files that `Name` has missed.
  void StartDownloads();
  void NoteDownload(const std::string& build_id, bool is_cached);
  bool awaits_downloads() const { return !awaited_.empty(); }

  // The frames so far get no more names. Downloads go on, for later ones.
  void ForgetFrames();
  void StartOver(Sink sink);

  void DropSymbolizers();
  uint64_t held_bytes() const;

 private:
  struct Recent {
    const elf::Binary* binary;
    std::unique_ptr<symbols::Symbolizer> symbolizer;
  };

  symbols::Symbolizer& SymbolizerFor(const std::shared_ptr<const elf::Binary>& binary);
  bool Await(const std::string& build_id);

  Sink sink_;
  std::list<Recent> recent_;

  // By the build id of the debug file.
  std::map<std::string, std::vector<ModuleFrames>> awaited_;
  std::map<std::string, std::chrono::steady_clock::time_point> asked_;
  std::vector<std::string> unasked_;
  symbols::DownloadQueue downloads_;
};

}  // namespace dowse::collector
