#include "collector/frame_namer.h"

#include <sys/resource.h>

#include <algorithm>
#include <list>
#include <utility>

#include "capture/symbols_builder.h"
#include "symbols/symbolizer.h"

namespace dowse::collector {
namespace {

// Debug information is large, and a build runs many programs once each.
class RecentSymbolizers {
 public:
  symbols::Symbolizer& For(const std::shared_ptr<const elf::Binary>& binary) {
    const auto found = std::ranges::find(entries_, binary.get(), &Entry::binary);
    if (found != entries_.end()) {
      entries_.splice(entries_.begin(), entries_, found);
    } else {
      if (entries_.size() == kMost) entries_.pop_back();
      entries_.push_front({binary.get(), std::make_unique<symbols::Symbolizer>(
                                             binary, std::vector<std::string>{})});
    }
    return *entries_.front().symbolizer;
  }

 private:
  static constexpr size_t kMost = 128;
  struct Entry {
    const elf::Binary* binary;
    std::unique_ptr<symbols::Symbolizer> symbolizer;
  };
  std::list<Entry> entries_;
};

}  // namespace

FrameNamer::FrameNamer(CaptureWriter& writer)
    : writer_(writer), thread_([this] {
        writer_.Fail(Attempt([this] { NameAll(); }));
        while (queue_.Pop()) {
        }
      }) {}

FrameNamer::~FrameNamer() {
  queue_.Push(std::move(waiting_));
  queue_.Close();
}

void FrameNamer::Add(const capture::proto::Update& update, const Binaries& binaries) {
  for (int i = 0; i < update.frame_modules_size(); ++i) {
    const capture::FrameId frame{++frame_count_};
    const capture::ModuleId module{update.frame_modules(i)};
    auto binary = binaries.FileOf(module);
    if (binary == nullptr) continue;
    ModuleFrames& frames = waiting_[module];
    frames.binary = std::move(binary);
    frames.addresses.emplace_back(frame, update.frame_addresses(i));
  }
  if (!waiting_.empty() && !queue_.Full()) queue_.Push(std::exchange(waiting_, {}));
}

void FrameNamer::NameAll() {
  // The program and the bookkeeper come first. On Linux this affects the calling thread alone.
  setpriority(PRIO_PROCESS, 0, getpriority(PRIO_PROCESS, 0) + 5);
  RecentSymbolizers symbolizers;
  capture::SymbolsBuilder builder;
  while (const auto work = queue_.Pop()) {
    for (const auto& [module, frames] : *work) {
      if (writer_.has_failed()) break;
      symbols::Symbolizer& symbolizer = symbolizers.For(frames.binary);
      for (const auto& [frame, address] : frames.addresses) {
        builder.Add(frame, symbolizer.Describe(address));
        if (builder.full()) writer_.Write(builder.Take());
      }
      if (!builder.empty()) writer_.Write(builder.Take());
    }
  }
}

}  // namespace dowse::collector
