#include "collector/frame_namer.h"

#include <sys/mman.h>
#include <sys/resource.h>

#include <algorithm>
#include <list>
#include <utility>

#include "capture/symbols_builder.h"
#include "symbols/symbolizer.h"

namespace dowse::collector {
namespace {

// libdw exits or crashes when memory is refused, as it is under `ulimit -v`.
bool HasRoomToName(const elf::Binary& binary) {
  constexpr size_t kForSeparateFiles = 48 << 20;
  struct stat status {};
  fstat(binary.fd(), &status);
  const size_t bytes = kForSeparateFiles + 4 * status.st_size;
  void* room = mmap(nullptr, bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  return room != MAP_FAILED && munmap(room, bytes) == 0;
}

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

FrameNamer::FrameNamer(CaptureWriter& writer, std::vector<std::string> unnamed_prefixes)
    : writer_(writer), unnamed_prefixes_(std::move(unnamed_prefixes)), thread_([this] {
        writer_.Fail(Attempt([this] { NameAll(); }));
        while (queue_.Pop()) {
        }
      }) {}

FrameNamer::~FrameNamer() {
  for (Work& work : waiting_) queue_.Push(std::move(work));
  queue_.Close();
}

void FrameNamer::Add(const capture::proto::Update& update, const Binaries& binaries) {
  for (int i = 0; i < update.frame_modules_size(); ++i) {
    const capture::FrameId frame{++frame_count_};
    const capture::ModuleId module{update.frame_modules(i)};
    auto binary = binaries.FileOf(module);
    const auto hides = [&](const std::string& prefix) {
      return binary->path().starts_with(prefix);
    };
    if (binary == nullptr || std::ranges::any_of(unnamed_prefixes_, hides)) continue;
    ModuleFrames& frames = OpenWork().modules[module];
    frames.binary = std::move(binary);
    frames.addresses.emplace_back(frame, update.frame_addresses(i));
  }
  PassOn();
}

void FrameNamer::WhenNamed(std::function<void()> then) {
  OpenWork().then = std::move(then);
  PassOn();
}

FrameNamer::Work& FrameNamer::OpenWork() {
  return waiting_.empty() || waiting_.back().then ? waiting_.emplace_back() : waiting_.back();
}

void FrameNamer::PassOn() {
  for (; !waiting_.empty() && !queue_.Full(); waiting_.pop_front())
    queue_.Push(std::move(waiting_.front()));
}

void FrameNamer::NameAll() {
  // The program and the bookkeeper come first. On Linux this affects the calling thread alone.
  setpriority(PRIO_PROCESS, 0, getpriority(PRIO_PROCESS, 0) + 5);
  RecentSymbolizers symbolizers;
  capture::SymbolsBuilder builder;
  while (const auto work = queue_.Pop()) {
    for (const auto& [module, frames] : work->modules) {
      if (writer_.has_failed() || !HasRoomToName(*frames.binary)) continue;
      symbols::Symbolizer& symbolizer = symbolizers.For(frames.binary);
      for (const auto& [frame, address] : frames.addresses) {
        builder.Add(frame, symbolizer.Describe(address));
        if (builder.full()) writer_.WriteNames(builder.Take());
      }
      if (!builder.empty()) writer_.WriteNames(builder.Take());
    }
    if (work->then) work->then();
  }
}

}  // namespace dowse::collector
