// Unpacks and splits foreign files, within limits that a compression bomb meets quickly.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "base/status.h"

namespace dowse::formats {

inline constexpr size_t kMostInputBytes = size_t{4} << 30U;
inline constexpr std::string_view kGzipMagic = "\x1f\x8b";
inline constexpr std::string_view kZstdMagic = "\x28\xb5\x2f\xfd";

// One for each import, so that nested layers share the allowance. Errors complete a sentence that
// starts with the file's name.
class Unpacker {
 public:
  // gzip or zlib, and zstd. These give DataLoss for data that is cut off, with what came before it
  // in `out`, and ResourceExhausted past a limit.
  Status Inflate(std::string_view packed, std::string& out);
  Status Unzstd(std::string_view packed, std::string& out);

  // From here on, packed bytes come out of what was unpacked, and earn no more allowance.
  void EnterInnerLayer() { is_inside_ = true; }

 private:
  Status Append(size_t read_bytes, std::string_view made, std::string& out);

  uint64_t read_bytes_ = 0;
  uint64_t made_bytes_ = 0;
  bool is_inside_ = false;
};

// A large protobuf message is parsed one field at a time, which bounds the memory.
struct ProtoField {
  uint32_t number;
  std::string_view payload;  // Empty for a number.
  std::string_view whole;
};

// Nothing, and `bytes` as it was, at the end or at a fault.
std::optional<ProtoField> TakeField(std::string_view& bytes);

template <typename Message>
bool Parse(std::string_view bytes, Message& message) {
  constexpr size_t kLargestMessage = 256 << 20;
  return bytes.size() <= kLargestMessage &&
         message.ParseFromArray(bytes.data(), static_cast<int>(bytes.size()));
}

}  // namespace dowse::formats
