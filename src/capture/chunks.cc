#include "capture/chunks.h"

#include <zlib.h>
#include <zstd_errors.h>

#include <algorithm>
#include <bit>
#include <cstring>
#include <string_view>

#include "base/files.h"

namespace dowse::capture {
namespace {

static_assert(std::endian::native == std::endian::little);

// As in PNG, the odd bytes show up a transfer that treated the file as text.
constexpr std::string_view kMagic{
    "\x89"
    "DOWSE\r\n\x1a\n\0\0",
    12};
constexpr int kCompressionLevel = 3;

struct ChunkHeader {
  ChunkKind kind;
  uint32_t stored_bytes;
  uint32_t payload_bytes;
  uint32_t stored_checksum;
  uint32_t header_checksum;  // So that a damaged length is not taken for a file cut short.
};
static_assert(sizeof(ChunkHeader) == 20);

uint32_t Checksum(const void* bytes, size_t size) {
  return crc32_z(0, static_cast<const Bytef*>(bytes), size);
}

uint32_t ChecksumOf(const ChunkHeader& header) {
  return Checksum(&header, offsetof(ChunkHeader, header_checksum));
}

}  // namespace

std::string FileHeader() {
  return std::string(kMagic).append(reinterpret_cast<const char*>(&kFormatVersion),
                                    sizeof kFormatVersion);
}

std::string ChunkEncoder::Encode(const Chunk& chunk) {
  if (context_ == nullptr) throw std::bad_alloc();
  std::string bytes(sizeof(ChunkHeader) + ZSTD_compressBound(chunk.payload.size()), '\0');
  char* stored = &bytes[sizeof(ChunkHeader)];
  const size_t stored_bytes =
      ZSTD_compressCCtx(context_.get(), stored, bytes.size() - sizeof(ChunkHeader),
                        chunk.payload.data(), chunk.payload.size(), kCompressionLevel);
  if (ZSTD_isError(stored_bytes) != 0) throw std::bad_alloc();
  bytes.resize(sizeof(ChunkHeader) + stored_bytes);
  ChunkHeader header{chunk.kind, static_cast<uint32_t>(stored_bytes),
                     static_cast<uint32_t>(chunk.payload.size()), Checksum(stored, stored_bytes),
                     0};
  header.header_checksum = ChecksumOf(header);
  std::memcpy(bytes.data(), &header, sizeof header);
  return bytes;
}

Status ChunkReader::ReadHeader() {
  std::string header;
  if (!ReadUpTo(fd_, kMagic.size() + sizeof kFormatVersion, header))
    return SystemError("cannot be read");
  if (header.empty()) return Error("is empty: nothing was recorded");
  if (!header.starts_with(kMagic.substr(0, header.size()))) {
    if (header.starts_with("\x1f\x8b"))
      return Error(
          "is not a dowse capture but a gzip file; `dowse import` reads other tools' files");
    if (header.find("DOWSE") != std::string::npos && header.find('\x1a') != std::string::npos) {
      return Error("was altered by being copied as text; copy it again as a binary file");
    }
    return Error("is not a dowse capture; `dowse import` reads other tools' files");
  }
  uint32_t version = 0;
  if (header.size() < kMagic.size() + sizeof version)
    return Error("is cut off before its first record");
  std::memcpy(&version, &header[kMagic.size()], sizeof version);
  if (version == 0 || version > kFormatVersion) {
    return Error("has format version {}, and this dowse reads up to {}; use a newer dowse", version,
                 kFormatVersion);
  }
  bytes_read_ = header.size();
  return {};
}

ChunkReader::Outcome ChunkReader::Next(Chunk& chunk) {
  ChunkHeader header{};
  stored_.clear();
  if (!ReadUpTo(fd_, sizeof header, stored_)) return Outcome::kDamaged;
  if (stored_.size() < sizeof header)
    return stored_.empty() ? Outcome::kEndOfFile : Outcome::kCutOff;
  std::memcpy(&header, stored_.data(), sizeof header);
  if (header.header_checksum != ChecksumOf(header) || header.payload_bytes > kMaxChunkBytes ||
      header.stored_bytes > ZSTD_compressBound(kMaxChunkBytes)) {
    return Outcome::kDamaged;
  }
  stored_.clear();
  if (!ReadUpTo(fd_, header.stored_bytes, stored_)) return Outcome::kDamaged;
  if (stored_.size() < header.stored_bytes) return Outcome::kCutOff;
  if (header.stored_checksum != Checksum(stored_.data(), stored_.size())) return Outcome::kDamaged;

  chunk.kind = header.kind;
  chunk.payload.clear();
  const bool is_known = header.kind >= ChunkKind::kStart && header.kind <= ChunkKind::kEnd;
  if (is_known && !Decompress(header.payload_bytes, chunk.payload)) return Outcome::kDamaged;
  bytes_read_ += sizeof header + stored_.size();
  return Outcome::kChunk;
}

// The buffer grows with what really comes out, not with what the file claims.
bool ChunkReader::Decompress(size_t expected_bytes, std::string& payload) {
  constexpr int kLargestWindowLog = 23;
  if (context_ == nullptr) throw std::bad_alloc();
  ZSTD_DCtx_reset(context_.get(), ZSTD_reset_session_only);
  ZSTD_DCtx_setParameter(context_.get(), ZSTD_d_windowLogMax, kLargestWindowLog);
  ZSTD_inBuffer input{stored_.data(), stored_.size(), 0};
  ZSTD_outBuffer output{};
  while (output.pos == payload.size() && output.pos <= expected_bytes) {
    payload.resize(
        std::min(std::max<size_t>(2 * payload.size(), 8 * stored_.size() + 1), expected_bytes + 1));
    output = {payload.data(), payload.size(), output.pos};
    const size_t left = ZSTD_decompressStream(context_.get(), &output, &input);
    if (ZSTD_getErrorCode(left) == ZSTD_error_memory_allocation) throw std::bad_alloc();
    if (ZSTD_isError(left) != 0) return false;
    if (left == 0) {
      payload.resize(output.pos);
      return output.pos == expected_bytes && input.pos == input.size;
    }
  }
  return false;
}

}  // namespace dowse::capture
