#include "collector/capture_writer.h"

#include <tuple>

#include "base/files.h"

namespace dowse::collector {

CaptureWriter::CaptureWriter(int fd, std::function<void(const Status&)> on_failure)
    : on_failure_(std::move(on_failure)), thread_([this, fd] {
        Fail(Attempt([&] { WriteChunks(fd); }));
        while (queue_.Pop()) {
        }
      }) {}

void CaptureWriter::Fail(const Status& failure) {
  if (!failure.ok() && !has_failed_.exchange(true)) on_failure_(failure);
}

void CaptureWriter::WriteChunks(int fd) {
  capture::ChunkEncoder encoder;
  off_t good_bytes = 0;
  while (const auto chunk = queue_.Pop()) {
    const std::string bytes =
        (good_bytes == 0 ? capture::FileHeader() : "") + encoder.Encode(*chunk);
    if (!WriteAll(fd, bytes)) {
      const Status failure = SystemError("cannot write the capture");
      std::ignore = ftruncate(fd, good_bytes);  // Readers cope with a torn chunk too.
      return Fail(failure);
    }
    good_bytes += static_cast<off_t>(bytes.size());
  }
}

}  // namespace dowse::collector
