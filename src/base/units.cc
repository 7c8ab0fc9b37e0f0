#include "base/units.h"

#include <absl/strings/ascii.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <optional>
#include <span>

namespace dowse {
namespace {

struct Unit {
  std::string_view spellings;  // Each between bars.
  double factor;
};

constexpr auto kSizeUnits = std::to_array<Unit>({{"||b|byte|bytes|", 1},
                                                 {"|k|kb|ki|kib|", 0x1p10},
                                                 {"|m|mb|mi|mib|", 0x1p20},
                                                 {"|g|gb|gi|gib|", 0x1p30},
                                                 {"|t|tb|ti|tib|", 0x1p40}});
constexpr auto kTimeUnits = std::to_array<Unit>({{"|ns|", 1},
                                                 {"|us|µs|μs|", 1e3},
                                                 {"|ms|msec|", 1e6},
                                                 {"||s|sec|secs|second|seconds|", 1e9},
                                                 {"|m|min|mins|minute|minutes|", 60e9},
                                                 {"|h|hr|hour|hours|", 3600e9},
                                                 {"|d|day|days|", 86400e9}});
constexpr double kLargest = 0x1p62;

void SkipSpaces(std::string_view& text) {
  text.remove_prefix(std::min(text.find_first_not_of(" \t\r\n"), text.size()));
}

// Takes a number and its unit off the front of `text`.
std::optional<double> TakeQuantity(std::string_view& text, std::span<const Unit> units) {
  SkipSpaces(text);
  double number = 0;
  const auto [end, error] =
      std::from_chars(text.begin(), text.end(), number, std::chars_format::fixed);
  if (error != std::errc() || !std::isfinite(number) || std::signbit(number)) return std::nullopt;
  text.remove_prefix(end - text.begin());
  SkipSpaces(text);
  const std::string_view name = text.substr(0, text.find_first_of("0123456789 \t\r\n|"));
  text.remove_prefix(name.size());
  const bool is_ambiguous = name.empty() && !text.empty();
  SkipSpaces(text);
  const std::string spelling = "|" + absl::AsciiStrToLower(std::string(name)) + "|";
  for (const Unit& unit : units) {
    if (!is_ambiguous && unit.spellings.find(spelling) != std::string_view::npos) {
      return number * unit.factor;
    }
  }
  return std::nullopt;
}

std::string ThreeDigits(double value, std::string_view unit) {
  const int decimals = std::abs(value) < 9.995 ? 2 : static_cast<int>(std::abs(value) < 99.95);
  return fmt::format("{:.{}f} {}", value, decimals, unit);
}

}  // namespace

Result<uint64_t> ParseSize(std::string_view text) {
  std::string_view rest = text;
  const auto bytes = TakeQuantity(rest, kSizeUnits);
  if (!bytes || !rest.empty())
    return Error("'{}' is not a size; write it like 4096, 64K or 1.5G", text);
  if (*bytes > kLargest) return Error("the size '{}' is too large", text);
  return static_cast<uint64_t>(std::llround(*bytes));
}

Result<std::chrono::nanoseconds> ParseDuration(std::string_view text) {
  std::string_view rest = text;
  double total = 0;
  do {
    const auto part = TakeQuantity(rest, kTimeUnits);
    if (!part) return Error("'{}' is not a time; write it like 500ms, 30s or 2m", text);
    total += *part;
  } while (!rest.empty());
  if (total > kLargest) return Error("the time '{}' is too long", text);
  return std::chrono::nanoseconds(std::llround(total));
}

std::string FormatBytes(double bytes) {
  if (std::abs(bytes) < 1023.5) return fmt::format("{:.0f} B", bytes);
  constexpr auto kNames = std::to_array<std::string_view>({"KiB", "MiB", "GiB", "TiB", "PiB"});
  size_t unit = 0;
  for (bytes /= 1024; std::abs(bytes) >= 1023.5 && unit + 1 < kNames.size(); ++unit) bytes /= 1024;
  return ThreeDigits(bytes, kNames[unit]);
}

std::string FormatCount(double count) {
  std::string digits = fmt::format("{:.0f}", std::max(count, 0.0));
  for (size_t end = digits.size(); end > 3; end -= 3) digits.insert(end - 3, 1, ',');
  return digits;
}

std::string FormatDuration(uint64_t nanoseconds) {
  const auto value = static_cast<double>(nanoseconds);
  if (value < 999.5) return fmt::format("{} ns", nanoseconds);
  if (value < 999.5e3) return ThreeDigits(value / 1e3, "µs");
  if (value < 999.5e6) return ThreeDigits(value / 1e6, "ms");
  if (value < 600e9) return ThreeDigits(value / 1e9, "s");
  return value < 7200e9 ? ThreeDigits(value / 60e9, "min") : ThreeDigits(value / 3600e9, "h");
}

std::string Counted(uint64_t count, std::string_view one, std::string_view many) {
  return fmt::format("{} {}", FormatCount(static_cast<double>(count)), count == 1 ? one : many);
}

}  // namespace dowse
