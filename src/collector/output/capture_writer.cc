#include "collector/output/capture_writer.h"

#include <sys/stat.h>

#include <algorithm>
#include <tuple>
#include <utility>

#include "base/units.h"

namespace dowse::collector {
namespace {

using capture::Chunk;

bool IsDeleted(int fd) {
  struct stat status {};
  return fstat(fd, &status) == 0 && S_ISREG(status.st_mode) && status.st_nlink == 0;
}

Status FellBehind() { return Error("the disk did not keep up"); }

}  // namespace

CaptureWriter::CaptureWriter(UniqueFd file, Notices notices, uint64_t most_waiting_bytes)
    : notices_(std::move(notices)), most_waiting_bytes_(most_waiting_bytes) {
  parts_[0].file = std::move(file);
  thread_ = std::jthread([this] { Run(); });
}

CaptureWriter::~CaptureWriter() {
  const std::lock_guard lock(mutex_);
  is_closed_ = true;
  changed_.notify_all();
}

// An opening holds the whole live heap, and is no sign of a slow disk.
bool CaptureWriter::HasRoomLocked() const {
  return state_.waiting_bytes <= most_waiting_bytes_ + last_opening_bytes_;
}

void CaptureWriter::PushLocked(Task task) {
  if (task.chunk) state_.waiting_bytes += task.chunk->payload.size();
  tasks_.push_back(std::move(task));
  changed_.notify_all();
}

bool CaptureWriter::Write(Chunk chunk, uint64_t time_ns) {
  std::unique_lock lock(mutex_);
  if (state_.is_broken) return false;
  if (!may_rotate()) changed_.wait(lock, [this] { return HasRoomLocked(); });
  state_.is_broken = !HasRoomLocked();
  PushLocked({[this, number = newest_part_, time_ns](const Chunk* kept) {
                Part& part = parts_[number];
                if (!Append(part, kept)) return;
                written_until_ns_ = time_ns;
                if (!may_rotate() || !IsDeleted(part.file.get())) return;
                written_until_ns_ = part.start_ns;
                Break(part, Error("the capture was deleted while it was written"));
              },
              state_.is_broken ? std::nullopt : std::optional(std::move(chunk))});
  return !state_.is_broken;
}

void CaptureWriter::Begin(capture::proto::Start start, Chunk first_update, uint64_t time_ns) {
  const std::lock_guard lock(mutex_);
  ++state_.open_parts;
  state_.bytes = 0;
  state_.is_broken = !HasRoomLocked();
  last_opening_bytes_ = first_update.payload.size();
  PushLocked(
      {[this, number = ++newest_part_, start = std::move(start), time_ns](const Chunk* kept) {
         Open(parts_[number] = {number, {}, time_ns}, start, kept);
       },
       state_.is_broken ? std::nullopt : std::optional(std::move(first_update))});
}

void CaptureWriter::WriteNames(Chunk chunk, uint32_t part) {
  const std::lock_guard lock(mutex_);
  PushLocked({[this, part](const Chunk* kept) { Append(parts_[part], kept); }, std::move(chunk)});
}

void CaptureWriter::Close(uint32_t part) {
  InTurn([this, part] {
    parts_.erase(part);
    const std::lock_guard lock(mutex_);
    --state_.open_parts;
  });
}

uint32_t CaptureWriter::newest_part() {
  const std::lock_guard lock(mutex_);
  return newest_part_;
}

void CaptureWriter::WhenWritten(uint32_t part, std::function<void()> then) {
  InTurn([this, part, then = std::move(then)] {
    const auto found = parts_.find(part);
    if (found == parts_.end() || !found->second.file.valid()) return;
    if (fdatasync(found->second.file.get()) != 0 && errno != EINVAL)
      return Break(found->second, SystemError("cannot write the capture"));
    has_synced_ = true;
    then();
  });
}

void CaptureWriter::InTurn(std::function<void()> then) {
  const std::lock_guard lock(mutex_);
  PushLocked({[then = std::move(then)](const Chunk* /*none*/) { then(); }});
}

void CaptureWriter::DropWaiting() {
  const std::lock_guard lock(mutex_);
  for (Task& task : tasks_) {
    if (task.chunk) state_.waiting_bytes -= task.chunk->payload.size();
    task.chunk.reset();
  }
}

CaptureWriter::State CaptureWriter::state() {
  const std::lock_guard lock(mutex_);
  State state = state_;
  state.is_idle = !busy_since_ && tasks_.empty();
  state.is_stalled =
      busy_since_ && std::chrono::steady_clock::now() - *busy_since_ > std::chrono::seconds(1);
  return state;
}

void CaptureWriter::Fail(const Status& failure) {
  if (!failure.ok() && !has_failed_.exchange(true)) notices_.on_failure(failure);
}

void CaptureWriter::Run() {
  for (;;) {
    std::unique_lock lock(mutex_);
    busy_since_.reset();
    changed_.wait(lock, [this] { return is_closed_ || !tasks_.empty(); });
    if (tasks_.empty()) return;
    const Task task = std::move(tasks_.front());
    tasks_.pop_front();
    busy_since_ = task.since;
    if (task.chunk) state_.waiting_bytes -= task.chunk->payload.size();
    changed_.notify_all();
    lock.unlock();
    if (!has_failed_) Fail(Attempt([&] { task.run(task.chunk ? &*task.chunk : nullptr); }));
  }
}

void CaptureWriter::Open(Part& part, capture::proto::Start start, const Chunk* first_update) {
  if (first_update == nullptr) return Break(part, FellBehind());
  if (!empty_file_.valid() || IsDeleted(empty_file_.get())) {
    auto file = notices_.open_next_file();
    if (!file.ok()) return Break(part, file.status());
    empty_file_ = *std::move(file);
  }
  part.file = std::exchange(empty_file_, {});
  start.set_earlier_parts(written_parts_);
  start.set_gap_cause(gap_cause_);
  if (!gap_cause_.empty()) start.set_gap_ns(part.start_ns - written_until_ns_);
  const Status status =
      AppendBytes(part, encoder_.Encode({capture::ChunkKind::kStart, start.SerializeAsString()}) +
                            encoder_.Encode(*first_update));
  if (!status.ok()) {
    empty_file_ = std::exchange(part.file, {});
    return Break(part, status);
  }
  ++written_parts_;
  written_until_ns_ = part.start_ns;
  Publish(part, /*is_opening=*/true);
  if (!std::exchange(gap_cause_, "").empty())
    notices_.warn(
        fmt::format("it goes on in a new file, after a gap of {}", FormatDuration(start.gap_ns())));
}

bool CaptureWriter::Append(Part& part, const Chunk* chunk) {
  if (!part.file.valid()) return false;
  const Status status =
      chunk != nullptr ? AppendBytes(part, encoder_.Encode(*chunk)) : FellBehind();
  status.ok() ? Publish(part, /*is_opening=*/false) : Break(part, status);
  return status.ok();
}

Status CaptureWriter::AppendBytes(Part& part, const std::string& bytes) {
  const int fd = part.file.get();
  const std::string header = part.bytes == 0 ? capture::FileHeader() : "";
  if (WriteAll(fd, header) && WriteAll(fd, bytes)) {
    part.bytes += header.size() + bytes.size();
    return {};
  }
  Status failure = SystemError("cannot write the capture");
  // Readers cope with a torn chunk too.
  std::ignore = ftruncate(fd, static_cast<off_t>(part.bytes));
  lseek(fd, static_cast<off_t>(part.bytes), SEEK_SET);
  return failure;
}

void CaptureWriter::Break(Part& part, const Status& why) {
  // Until the first sync, whoever started the recording is still waiting to hear how that went.
  if (!may_rotate() || !has_synced_) return Fail(why);
  part.file = {};
  // An earlier part had all its updates, and lacks only some names.
  if (part.number != parts_.rbegin()->first) return;
  {
    const std::lock_guard lock(mutex_);
    if (part.number == newest_part_) state_.is_broken = true;
  }
  if (!gap_cause_.empty()) return;
  gap_cause_ = MessageOf(why);
  notices_.warn(gap_cause_ + ". The recording goes on, and begins a new file as soon as it can");
}

void CaptureWriter::Publish(const Part& part, bool is_opening) {
  const std::lock_guard lock(mutex_);
  if (part.number != newest_part_) return;
  state_.bytes = part.bytes;
  if (is_opening) state_.opening_bytes = part.bytes;
}

}  // namespace dowse::collector
