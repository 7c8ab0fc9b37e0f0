#include "formats/input.h"

#include <absl/cleanup/cleanup.h>
#include <google/protobuf/io/coded_stream.h>
#include <zlib.h>
#include <zstd.h>

#include <algorithm>
#include <array>
#include <memory>

namespace dowse::formats {
namespace {

constexpr uint64_t kFreeAllowance = 16 << 20;
constexpr uint64_t kHighestRatio = 300;
constexpr size_t kStepBytes = 64 << 10;

Status CutOff() { return absl::DataLossError("is cut off in the middle of its compressed data"); }

}  // namespace

Status Unpacker::Append(size_t read_bytes, std::string_view made, std::string& out) {
  if (!is_inside_) read_bytes_ += read_bytes;
  made_bytes_ += made.size();
  if (made_bytes_ > kFreeAllowance + kHighestRatio * read_bytes_)
    return absl::ResourceExhaustedError(fmt::format(
        "unpacks to over {} times its size, as a compression bomb does; if you trust it, unpack it "
        "first",
        kHighestRatio));
  if (made_bytes_ > kMostInputBytes)
    return absl::ResourceExhaustedError("unpacks to over 4 GiB, which is the limit");
  out += made;
  return {};
}

Status Unpacker::Inflate(std::string_view packed, std::string& out) {
  constexpr int kEitherHeader = 32;
  z_stream stream{};
  if (inflateInit2(&stream, MAX_WBITS + kEitherHeader) != Z_OK) return Error("cannot be unpacked");
  const absl::Cleanup end = [&] { inflateEnd(&stream); };
  for (std::array<char, kStepBytes> buffer;;) {
    const size_t offered = std::min(packed.size(), kStepBytes);
    stream.next_in = reinterpret_cast<Bytef*>(const_cast<char*>(packed.data()));
    stream.avail_in = offered;
    stream.next_out = reinterpret_cast<Bytef*>(buffer.data());
    stream.avail_out = buffer.size();
    const int result = inflate(&stream, Z_NO_FLUSH);
    packed.remove_prefix(offered - stream.avail_in);
    DOWSE_TRY(
        Append(offered - stream.avail_in, {buffer.data(), buffer.size() - stream.avail_out}, out));
    if (result == Z_BUF_ERROR) return CutOff();
    if (result == Z_STREAM_END) {
      if (packed.empty()) return {};
      inflateReset(&stream);
    } else if (result != Z_OK) {
      return Error("has corrupt compressed data: {}",
                   stream.msg != nullptr ? stream.msg : "unreadable");
    }
  }
}

Status Unpacker::Unzstd(std::string_view packed, std::string& out) {
  const std::unique_ptr<ZSTD_DCtx, decltype(&ZSTD_freeDCtx)> context(ZSTD_createDCtx(),
                                                                     ZSTD_freeDCtx);
  if (context == nullptr) throw std::bad_alloc();
  ZSTD_inBuffer input{packed.data(), packed.size(), 0};
  for (std::array<char, kStepBytes> buffer;;) {
    ZSTD_outBuffer output{buffer.data(), buffer.size(), 0};
    const size_t before = input.pos;
    const size_t left = ZSTD_decompressStream(context.get(), &output, &input);
    if (ZSTD_isError(left) != 0)
      return Error("has corrupt compressed data: {}", ZSTD_getErrorName(left));
    DOWSE_TRY(Append(input.pos - before, {buffer.data(), output.pos}, out));
    if (input.pos == input.size && left == 0) return {};
    if (input.pos == input.size && output.pos < output.size) return CutOff();
  }
}

std::optional<ProtoField> TakeField(std::string_view& bytes) {
  enum WireType : uint8_t { kVarint = 0, kFixed64 = 1, kBytes = 2, kFixed32 = 5 };
  constexpr size_t kLongestHead = 15;
  google::protobuf::io::CodedInputStream stream(
      reinterpret_cast<const uint8_t*>(bytes.data()),
      static_cast<int>(std::min(bytes.size(), kLongestHead)));
  const uint32_t tag = stream.ReadTag();
  const uint32_t type = tag & 7U;
  uint64_t number = 0;
  const bool is_fixed = type == kFixed64 || type == kFixed32;
  if (tag >> 3U == 0 ||
      (!is_fixed && ((type != kVarint && type != kBytes) || !stream.ReadVarint64(&number))))
    return std::nullopt;
  const size_t head = stream.CurrentPosition();
  uint64_t length = type == kBytes ? number : 0;
  if (is_fixed) length = type == kFixed64 ? 8 : 4;
  if (length > bytes.size() - head) return std::nullopt;
  const ProtoField field{tag >> 3U, bytes.substr(head, is_fixed ? 0 : length),
                         bytes.substr(0, head + length)};
  bytes.remove_prefix(field.whole.size());
  return field;
}

}  // namespace dowse::formats
