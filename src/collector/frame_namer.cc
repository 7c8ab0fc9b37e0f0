#include "collector/frame_namer.h"

#include <malloc.h>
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

  void Clear() {
    entries_.clear();
    malloc_trim(0);
  }

  uint64_t held_bytes() const {
    uint64_t bytes = 0;
    for (const Entry& entry : entries_) bytes += entry.symbolizer->held_bytes();
    return bytes;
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
        held_bytes_ = 0;
        while (TakeWork()) {
        }
      }) {}

FrameNamer::~FrameNamer() {
  const std::lock_guard lock(mutex_);
  is_closed_ = true;
  changed_.notify_one();
}

void FrameNamer::Add(const capture::proto::Update& update, const Binaries& binaries) {
  const std::lock_guard lock(mutex_);
  for (int i = 0; i < update.frame_modules_size(); ++i) {
    const capture::FrameId frame{++frame_count_};
    const capture::ModuleId module{update.frame_modules(i)};
    auto binary = binaries.FileOf(module);
    const auto hides = [&](const std::string& prefix) {
      return binary->path().starts_with(prefix);
    };
    if (binary == nullptr || std::ranges::any_of(unnamed_prefixes_, hides)) continue;
    ModuleFrames& frames = OpenWorkLocked().modules[module];
    frames.binary = std::move(binary);
    frames.addresses.emplace_back(frame, update.frame_addresses(i));
  }
}

void FrameNamer::WhenNamed(std::function<void()> then) {
  const std::lock_guard lock(mutex_);
  OpenWorkLocked().then = std::move(then);
}

void FrameNamer::StartOver(Sink sink) {
  frame_count_ = 0;
  const std::lock_guard lock(mutex_);
  OpenWorkLocked().next_sink = std::move(sink);
}

void FrameNamer::Shed() {
  should_shed_ = true;
  const std::lock_guard lock(mutex_);
  OpenWorkLocked();
}

FrameNamer::Work& FrameNamer::OpenWorkLocked() {
  if (waiting_.empty() || waiting_.back().then || waiting_.back().next_sink) {
    waiting_.emplace_back();
    changed_.notify_one();
  }
  return waiting_.back();
}

std::optional<FrameNamer::Work> FrameNamer::TakeWork() {
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [this] { return is_closed_ || !waiting_.empty(); });
  if (waiting_.empty()) return std::nullopt;
  Work work = std::move(waiting_.front());
  waiting_.pop_front();
  return work;
}

void FrameNamer::NameAll() {
  // The program and the bookkeeper come first. On Linux this affects the calling thread alone.
  setpriority(PRIO_PROCESS, 0, getpriority(PRIO_PROCESS, 0) + 5);
  RecentSymbolizers symbolizers;
  const auto shed_if_asked = [&] {
    if (should_shed_.exchange(false)) symbolizers.Clear();
    held_bytes_ = symbolizers.held_bytes();
  };
  Sink sink = [this](capture::Chunk chunk) { writer_.WriteNames(std::move(chunk)); };
  while (auto work = TakeWork()) {
    shed_if_asked();
    for (const auto& [module, frames] : work->modules) {
      if (writer_.has_failed() || !HasRoomToName(*frames.binary)) continue;
      symbols::Symbolizer& symbolizer = symbolizers.For(frames.binary);
      capture::SymbolsBuilder builder;
      for (const auto& [frame, address] : frames.addresses) {
        builder.Add(frame, symbolizer.Describe(address));
        if (builder.full()) sink(builder.Take());
      }
      if (!builder.empty()) sink(builder.Take());
      shed_if_asked();
    }
    if (work->then) work->then();
    if (work->next_sink) sink = std::move(work->next_sink);
  }
}

}  // namespace dowse::collector
