#include "collector/capture_writer.h"

#include <memory>
#include <tuple>

namespace dowse::collector {

using capture::Chunk;

CaptureWriter::CaptureWriter(UniqueFd file, bool may_rotate,
                             std::function<void(const Status&)> on_failure)
    : on_failure_(std::move(on_failure)), may_rotate_(may_rotate) {
  files_.push_back({std::move(file)});
  thread_ = std::jthread([this] {
    while (const auto task = queue_.Pop()) {
      if (!has_failed_) Fail(Attempt(*task));
    }
  });
}

void CaptureWriter::Write(Chunk chunk) {
  queue_.Push([this, chunk = std::move(chunk)] { Append(files_.back(), Encode(chunk)); });
}

void CaptureWriter::WriteNames(Chunk chunk) {
  queue_.Push([this, chunk = std::move(chunk)] {
    const std::string bytes = Encode(chunk);
    for (File& file : files_) Append(file, bytes);
  });
}

void CaptureWriter::Rotate(UniqueFd file, std::vector<Chunk> opening) {
  is_rotating_ = true;
  queue_.Push(
      [this, file = std::make_shared<UniqueFd>(std::move(file)), opening = std::move(opening)] {
        std::string bytes;
        for (const Chunk& chunk : opening) bytes += Encode(chunk);
        Append(files_.emplace_back(File{std::move(*file)}), bytes + names_);
        opening_bytes_ = bytes_.load();
        is_rotating_ = false;
      });
}

void CaptureWriter::CloseOldest() {
  queue_.Push([this] { files_.pop_front(); });
}

void CaptureWriter::WhenWritten(std::function<void()> then) {
  queue_.Push([this, then = std::move(then)] {
    if (fdatasync(files_.back().fd.get()) != 0 && errno != EINVAL)
      return Fail(SystemError("cannot write the capture"));
    then();
  });
}

void CaptureWriter::Fail(const Status& failure) {
  if (!failure.ok() && !has_failed_.exchange(true)) on_failure_(failure);
}

std::string CaptureWriter::Encode(const Chunk& chunk) {
  std::string bytes = encoder_.Encode(chunk);
  if (may_rotate_ && chunk.kind == capture::ChunkKind::kSymbols) names_ += bytes;
  return bytes;
}

void CaptureWriter::Append(File& file, const std::string& bytes) {
  const std::string header = file.bytes == 0 ? capture::FileHeader() : "";
  if (!WriteAll(file.fd.get(), header) || !WriteAll(file.fd.get(), bytes)) {
    const Status failure = SystemError("cannot write the capture");
    std::ignore = ftruncate(file.fd.get(),
                            static_cast<off_t>(file.bytes));  // Readers cope with a torn chunk too.
    return Fail(failure);
  }
  file.bytes += header.size() + bytes.size();
  bytes_ = files_.back().bytes;
}

}  // namespace dowse::collector
