#include "collector/capture_writer.h"

#include <tuple>

#include "base/files.h"

namespace dowse::collector {

CaptureWriter::CaptureWriter(int fd, std::function<void(const Status&)> on_failure)
    : thread_([this, fd, on_failure = std::move(on_failure)] {
        capture::ChunkEncoder encoder;
        off_t good_bytes = 0;
        while (const auto chunk = queue_.Pop()) {
          if (has_failed_) continue;
          const std::string bytes =
              (good_bytes == 0 ? capture::FileHeader() : "") + encoder.Encode(*chunk);
          if (WriteAll(fd, bytes)) {
            good_bytes += static_cast<off_t>(bytes.size());
            continue;
          }
          const Status failure = SystemError("cannot write the capture");
          std::ignore = ftruncate(fd, good_bytes);  // Readers cope with a torn chunk too.
          has_failed_ = true;
          on_failure(failure);
        }
      }) {}

}  // namespace dowse::collector
