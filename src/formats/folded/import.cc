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
#include "formats/folded/lookalikes.h"
#include "formats/heap_history.h"

namespace dowse::formats::folded {
namespace {

using absl::string_view;

constexpr double kLargestValue = 4e18;

// Of the total. Reports show shares to a thousandth.
constexpr double kMostRoundingError = 1e-4;

struct Line {
  string_view stack;
  double value;
};

// Names may hold spaces, so it is the last word that counts. The stack may be empty.
std::optional<Line> Split(string_view line) {
  const size_t gap = line.find_last_of(" \t");
  const string_view word = line.substr(gap + 1);
  double value = 0;
  if (gap == string_view::npos || !IsDecimal(word) || !absl::SimpleAtod(word, &value))
    return std::nullopt;
  const string_view stack = absl::StripAsciiWhitespace(line.substr(0, gap));
  // A number that stands far in belongs to the lines above it, as in DTrace's output.
  if (stack.empty() && gap != 0) return std::nullopt;
  return Line{stack, value};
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
    ScaleUpFractions();
    for (const capture::CellId cell : values_.ids()) {
      const uint64_t whole = Rounded(values_[cell]);
      const capture::Estimate value{static_cast<double>(whole)};
      builder_.heap().Add({0, cell, {value, value, value, value}});
      builder_.event_log().AddSample(cell, capture::proto::Samples::SUMMED, 0, whole);
    }
  }

 private:
  // As a share of the total.
  double RoundingError() const {
    double total = 0;
    double error = 0;
    for (const capture::CellId cell : values_.ids()) {
      total += values_[cell];
      error += std::abs(std::round(values_[cell]) - values_[cell]);
    }
    return total == 0 ? 0 : error / total;
  }

  // A capture counts in whole numbers. Steps of a thousand keep the digits, and turn seconds into
  // milliseconds.
  void ScaleUpFractions() {
    double factor = 1;
    while (RoundingError() > kMostRoundingError) {
      factor *= 1000;
      for (const capture::CellId cell : values_.ids()) values_[cell] *= 1000;
    }
    if (factor != 1) {
      builder_.Warn(fmt::format(
          "The values have fractions, so all were multiplied by {:g} to keep their shares. Compare "
          "them only with values that were multiplied alike.",
          factor));
    } else if (RoundingError() != 0) {
      builder_.Note("Values were rounded to whole numbers, which changes no share by over 0.02%.");
    }
  }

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
  Reader reader(builder);
  Lookalikes lookalikes;
  for (uint64_t number = 1; !text.empty(); ++number) {
    const auto length = static_cast<size_t>(
        std::ranges::find_if(text, [](char letter) { return letter == '\n' || letter == '\r'; }) -
        text.begin());
    const bool is_unfinished = length == text.size();
    const string_view whole = absl::StripTrailingAsciiWhitespace(string_view(text.data(), length));
    const string_view words = absl::StripLeadingAsciiWhitespace(whole);
    text.remove_prefix(length);
    if (!is_unfinished) text.remove_prefix(text.starts_with("\r\n") ? 2 : 1);
    const bool is_comment =
        words == "#" || absl::StartsWith(words, "# ") || absl::StartsWith(words, "#\t");
    if (words.empty() || is_comment) continue;
    const auto line = Split(whole);
    if (line && line->value >= 0 && line->value <= kLargestValue) {
      reader.Add(*line);
      lookalikes.Add(line->stack, number);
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
  DOWSE_TRY(lookalikes.Judge());
  if (!lookalikes.has_calls())
    builder.Warn("No line has a `;`, so each was taken for a stack of one function.");
  reader.Finish();
  return {};
}

}  // namespace dowse::formats::folded
