#include "collector/output/frame_namer.h"

#include <sys/resource.h>

#include <algorithm>
#include <utility>

#include "symbols/debuginfod.h"

namespace dowse::collector {

FrameNamer::FrameNamer(CaptureWriter& writer, std::vector<std::string> unnamed_prefixes)
    : writer_(writer), unnamed_prefixes_(std::move(unnamed_prefixes)), thread_([this] {
        writer_.Fail(Attempt([this] { NameAll(); }));
        held_bytes_ = 0;
        while (TakeWork(/*awaits_downloads=*/false)) {
        }
      }) {}

FrameNamer::~FrameNamer() {
  const std::lock_guard lock(mutex_);
  closed_at_ = std::chrono::steady_clock::now();
  changed_.notify_one();
}

void FrameNamer::Add(const capture::proto::Update& update, const ModuleTable& modules) {
  const std::lock_guard lock(mutex_);
  for (int i = 0; i < update.frame_modules_size(); ++i) {
    const capture::FrameId frame{++frame_count_};
    const capture::ModuleId module{update.frame_modules(i)};
    auto binary = modules.FileOf(module);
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
  const uint32_t part = writer_.newest_part();
  const std::lock_guard lock(mutex_);
  Work& work = OpenWorkLocked();
  work.next_sink = std::move(sink);
  work.next_part = part;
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

std::optional<FrameNamer::Work> FrameNamer::TakeWork(bool awaits_downloads) {
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [this] { return closed_at_ || !waiting_.empty(); });
  if (closed_at_ && awaits_downloads)
    changed_.wait_until(lock, *closed_at_ + symbols::PatienceAtEnd(),
                        [this] { return !waiting_.empty(); });
  if (waiting_.empty()) return std::nullopt;
  Work work = std::move(waiting_.front());
  waiting_.pop_front();
  return work;
}

void FrameNamer::NameAll() {
  // The program and the main loop come first. On Linux this affects the calling thread alone.
  setpriority(PRIO_PROCESS, 0, getpriority(PRIO_PROCESS, 0) + 5);
  ModuleNamer namer([this](capture::Chunk chunk) { writer_.WriteNames(std::move(chunk)); },
                    [this](const std::string& build_id, bool is_cached) {
                      const std::lock_guard lock(mutex_);
                      OpenWorkLocked().downloads.emplace_back(build_id, is_cached);
                    });
  const auto shed_if_asked = [&] {
    if (should_shed_.exchange(false)) namer.DropSymbolizers();
    held_bytes_ = namer.held_bytes();
  };
  uint32_t part = 0;
  while (auto work = TakeWork(namer.awaits_downloads())) {
    // A part that has ended is closed without waiting for downloads, perhaps already.
    if (writer_.newest_part() != part) namer.ForgetFrames();
    for (const auto& [build_id, is_cached] : work->downloads)
      namer.NoteDownload(build_id, is_cached);
    shed_if_asked();
    for (const auto& [module, frames] : work->modules) {
      if (!writer_.has_failed()) namer.Name(frames);
      shed_if_asked();
    }
    if (work->then) work->then();
    if (work->next_sink) {
      namer.StartOver(std::move(work->next_sink));
      part = work->next_part;
    }
    namer.StartDownloads();
  }
  if (namer.awaits_downloads()) symbols::WarnOfUnfinishedDownloads();
}

}  // namespace dowse::collector
