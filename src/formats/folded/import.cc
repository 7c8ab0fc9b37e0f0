#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_split.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <optional>

#include "base/text.h"
#include "formats/capture_builder.h"
#include "formats/folded/folded.h"
#include "formats/heap_history.h"

namespace dowse::formats::folded {
namespace {

using absl::string_view;

constexpr double kLargestValue = 4e18;

struct Line {
  string_view stack;
  double value;
};

// Names may hold spaces, so it is the last word that counts.
std::optional<Line> Split(string_view line) {
  const size_t gap = line.find_last_of(" \t");
  double value = 0;
  if (gap == string_view::npos || !absl::SimpleAtod(line.substr(gap + 1), &value) ||
      !std::isfinite(value))
    return std::nullopt;
  return Line{line.substr(0, gap), value};
}

class Reader {
 public:
  explicit Reader(CaptureBuilder& builder)
      : builder_(builder),
        thread_(builder.ThreadFor(builder.AddProcess(0), 0)),
        module_(builder.ModuleFor("", "")) {}

  void Add(const Line& line) {
    frames_.clear();
    for (string_view name : absl::StrSplit(line.stack, ';', absl::SkipWhitespace())) {
      name = absl::StripAsciiWhitespace(name);
      capture::FrameId& frame = by_name_[name];
      if (frame == capture::FrameId{})
        frame = builder_.FrameFor(module_, 0, std::array{symbols::Location{std::string(name)}});
      frames_.push_back(frame);
    }
    const capture::CellId cell = builder_.CellFor(thread_, builder_.StackOf(frames_));
    if (!values_.Has(IndexOf(cell))) values_.Add(0);
    values_[cell] += line.value;
  }

  bool empty() const { return values_.size() == 1; }

  void Finish() {
    for (const capture::CellId cell : values_.ids()) {
      const uint64_t whole = Rounded(values_[cell]);
      const capture::Estimate value{static_cast<double>(whole)};
      if (std::abs(value.value - values_[cell]) > 1e-6)
        builder_.Warn(
            "Values were rounded to whole numbers. Scale them up first if they are small.");
      builder_.heap().Add({0, cell, {value, value, value, value}});
      builder_.event_log().AddSample(cell, capture::proto::Samples::SUMMED, 0, whole);
    }
  }

 private:
  CaptureBuilder& builder_;
  capture::ThreadId thread_;
  capture::ModuleId module_;
  absl::flat_hash_map<string_view, capture::FrameId> by_name_;
  std::vector<capture::FrameId> frames_;
  Table<capture::CellId, double> values_;
};

}  // namespace

Status Import(std::string_view text, CaptureBuilder& builder) {
  builder.about().set_format("folded stacks");
  builder.about().set_has_no_timeline(true);
  builder.about().set_has_no_unit(true);
  builder.Note("Folded stacks have no unit. --metric says what their numbers are.");
  if (text.starts_with("\xef\xbb\xbf")) text.remove_prefix(3);
  Reader reader(builder);
  for (uint64_t number = 1; !text.empty(); ++number) {
    const auto length = static_cast<size_t>(
        std::ranges::find_if(text, [](char letter) { return letter == '\n' || letter == '\r'; }) -
        text.begin());
    const bool is_unfinished = length == text.size();
    const string_view words = absl::StripAsciiWhitespace(string_view(text.data(), length));
    text.remove_prefix(length);
    if (!is_unfinished) text.remove_prefix(text.starts_with("\r\n") ? 2 : 1);
    const bool is_comment = words == "#" || absl::StartsWith(words, "# ");
    if (words.empty() || is_comment) continue;
    const auto line = Split(words);
    if (line && line->value >= 0 && line->value <= kLargestValue) {
      reader.Add(*line);
    } else if (line) {
      return Error("has the value {} on line {}; values go from 0 to {}", line->value, number,
                   kLargestValue);
    } else if (is_unfinished && !reader.empty()) {
      builder.CutShort(fmt::format("ends in the middle of line {}", number));
    } else if (words[0] != '#') {
      return Error("is text, but line {} does not end in a number, as `main;work 12` does: {}",
                   number, Shortened(Printable(std::string(words.substr(0, 400))), 80));
    }
  }
  if (reader.empty()) return Error("has no stacks");
  reader.Finish();
  return {};
}

}  // namespace dowse::formats::folded
