#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "base/text.h"
#include "formats/output.h"
#include "formats/sysprof/conventions.h"

namespace dowse::formats::sysprof {

template <typename T>
std::string_view BytesOf(const T& value) {
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

// Sysprof's viewer needs UTF-8, and its strings end at a NUL. Lines may stay lines.
inline std::string Shown(std::string_view text) {
  const bool is_plain =
      Utf8Prefix(text).size() == text.size() && text.find('\0') == std::string_view::npos;
  return is_plain ? std::string(text) : Printable(text);
}

class FrameWriter {
 public:
  struct Origin {
    int32_t pid;
    uint64_t stamp;
    int16_t cpu = -1;
  };

  explicit FrameWriter(Output& output) : output_(output) {}

  void Write(layout::Type type, const Origin& origin, std::string_view fixed = {},
             std::string_view rest = {}, bool ends_in_nul = false) {
    const size_t used = sizeof(layout::Header) + fixed.size() + rest.size();
    const size_t size = (used + (ends_in_nul ? 1 : 0) + 7) & ~size_t{7};
    const layout::Header header{static_cast<uint16_t>(size), origin.cpu, origin.pid,
                                static_cast<int64_t>(origin.stamp), type};
    output_.bytes().append(BytesOf(header)).append(fixed).append(rest).append(size - used, '\0');
  }

  template <typename Fixed>
  void Write(const Origin& origin, const Fixed& fixed, std::string_view rest = {}) {
    Write(Fixed::kType, origin, BytesOf(fixed), rest);
  }

  // The text is cut to fit.
  void WriteText(layout::Type type, const Origin& origin, std::string_view fixed,
                 std::string_view text) {
    const std::string shown = Shown(text);
    Write(type, origin, fixed, Utf8Prefix(std::string_view(shown).substr(0, kMostRestBytes)),
          /*ends_in_nul=*/true);
  }

  template <typename Fixed>
  void WriteText(const Origin& origin, const Fixed& fixed, std::string_view text) {
    WriteText(Fixed::kType, origin, BytesOf(fixed), text);
  }

  void WriteFile(const Origin& origin, std::string_view path, std::string_view bytes,
                 bool is_last = true) {
    constexpr size_t kChunkBytes = 16 << 10;
    layout::FileChunk chunk{.path = layout::Field<256>(Shown(path))};
    do {
      const std::string_view part = bytes.substr(0, kChunkBytes);
      bytes.remove_prefix(part.size());
      chunk.flags = is_last && bytes.empty() ? 1 : 0;
      chunk.bytes = part.size();
      Write(origin, chunk, part);
    } while (!bytes.empty());
  }

  static constexpr size_t kMostRestBytes = layout::kMostFrameBytes - 128;

 private:
  Output& output_;
};

}  // namespace dowse::formats::sysprof
