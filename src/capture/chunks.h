// The framing of a capture: a header, then checksummed chunks of compressed protobuf.
#pragma once

#include <google/protobuf/message_lite.h>
#include <zstd.h>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>

#include "base/status.h"

namespace dowse::capture {

// Raise this only for a change that older readers would misread; new fields and new kinds of chunk
// need none. Readers must go on reading every earlier version.
inline constexpr uint32_t kFormatVersion = 1;
inline constexpr size_t kMaxChunkBytes = 256 << 20;

enum class ChunkKind : uint32_t { kStart = 1, kUpdate = 2, kSymbols = 3, kEnd = 4 };

struct Chunk {
  ChunkKind kind{};
  std::string payload;
};

std::string FileHeader();

class ChunkEncoder {
 public:
  std::string Encode(const Chunk& chunk);

 private:
  std::unique_ptr<ZSTD_CCtx, decltype(&ZSTD_freeCCtx)> context_{ZSTD_createCCtx(), ZSTD_freeCCtx};
};

class ChunkReader {
 public:
  enum class Outcome : uint8_t { kChunk, kEndOfFile, kCutOff, kDamaged };

  explicit ChunkReader(int fd) : fd_(fd) {}

  // The message completes a sentence that starts with the file's name.
  Status ReadHeader();

  // The payload of an unknown kind is checked but not unpacked.
  Outcome Next(Chunk& chunk);

  // Of the header and the chunks returned so far.
  uint64_t bytes_read() const { return bytes_read_; }

 private:
  bool Decompress(size_t expected_bytes, std::string& payload);

  int fd_;
  uint64_t bytes_read_ = 0;
  std::string stored_;
  std::unique_ptr<ZSTD_DCtx, decltype(&ZSTD_freeDCtx)> context_{ZSTD_createDCtx(), ZSTD_freeDCtx};
};

}  // namespace dowse::capture
