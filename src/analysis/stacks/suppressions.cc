#include "analysis/stacks/suppressions.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/str_split.h>
#include <absl/strings/strip.h>

#include <algorithm>
#include <map>

#include "base/text.h"

namespace dowse::analysis {

Status Suppressions::Add(std::string_view name, std::string_view text) {
  if (text.size() > kMostSuppressionBytes) return Error("{} is larger than 1 MiB", name);
  if (text.find('\0') != std::string_view::npos)
    return Error("{} is not UTF-8 text; if it is UTF-16, save it as UTF-8", name);
  const std::string lines = absl::StrReplaceAll(
      std::string(text), {{"\xef\xbb\xbf", ""}, {"\xc2\xa0", " "}, {"\r\n", "\n"}, {"\r", "\n"}});
  int number = 0;
  for (absl::string_view line : absl::StrSplit(lines, '\n')) {
    ++number;
    line = absl::StripAsciiWhitespace(line);
    if (line.empty() || line[0] == '#') continue;
    if (!absl::ConsumePrefix(&line, "leak:"))
      return Error("{}:{}: expected leak:PATTERN or a # comment, but found: {}", name, number,
                   Shortened(Printable(std::string(line.substr(0, 400))), 60));
    line = absl::StripAsciiWhitespace(line);
    Pattern pattern{.is_at_start = absl::ConsumePrefix(&line, "^"),
                    .is_at_end = absl::ConsumeSuffix(&line, "$")};
    if (line.empty()) return Error("{}:{}: the pattern is empty", name, number);
    pattern.parts = absl::StrSplit(line, '*');
    patterns_.push_back(std::move(pattern));
  }
  return {};
}

bool Suppressions::Pattern::Matches(std::string_view text) const {
  if (text.empty() || (is_at_start && !text.starts_with(parts[0]))) return false;
  for (const std::string& part : parts) {
    if (is_at_end && &part == &parts.back())
      return is_at_start && parts.size() == 1 ? text == part : text.ends_with(part);
    const size_t found = text.find(part);
    if (found == std::string_view::npos) return false;
    text.remove_prefix(found + part.size());
  }
  return true;
}

std::vector<bool> Suppressions::Matches(const capture::Model& model) const {
  std::vector<bool> stacks = MatchPatterns(model);
  std::map<std::string_view, std::vector<capture::StackId>> by_own_text;
  for (const capture::CellId id : model.cells.ids()) {
    const capture::Cell& cell = model.cells[id];
    const std::string& text = model.processes[cell.process].facts.own_suppressions();
    if (!text.empty()) by_own_text[text].push_back(cell.stack);
  }
  for (const auto& [text, its_stacks] : by_own_text) {
    Suppressions own;
    // The reader cannot mend a bad line in there, so it only suppresses nothing.
    for (const absl::string_view line : absl::StrSplit(std::string(text), '\n'))
      own.Add("", {line.data(), line.size()}).IgnoreError();
    const std::vector<bool> matches = own.MatchPatterns(model);
    for (const capture::StackId stack : its_stacks)
      stacks[IndexOf(stack)] = stacks[IndexOf(stack)] || matches[IndexOf(stack)];
  }
  return stacks;
}

std::vector<bool> Suppressions::MatchPatterns(const capture::Model& model) const {
  std::vector<bool> stacks(model.stacks.size());
  if (patterns_.empty()) return stacks;
  const auto matches = [this](std::string_view text) {
    return std::ranges::any_of(patterns_,
                               [=](const Pattern& pattern) { return pattern.Matches(text); });
  };
  std::vector<bool> strings(model.strings.size());
  std::vector<bool> modules(model.modules.size());
  std::vector<bool> frames(model.frames.size());
  for (const capture::StringId id : model.strings.ids())
    strings[IndexOf(id)] = matches(model.strings[id]);
  for (const capture::ModuleId id : model.modules.ids())
    modules[IndexOf(id)] = matches(model.modules[id].path());
  for (const capture::FrameId id : model.frames.ids()) {
    const capture::Frame& frame = model.frames[id];
    frames[IndexOf(id)] = modules[IndexOf(frame.module)] ||
                          std::ranges::any_of(model.LocationsOf(frame), [&](const auto& at) {
                            return strings[IndexOf(at.function)] || strings[IndexOf(at.file)];
                          });
  }
  for (const capture::StackId id : model.stacks.ids())
    stacks[IndexOf(id)] =
        frames[IndexOf(model.stacks[id].frame)] || stacks[IndexOf(model.stacks[id].caller)];
  return stacks;
}

}  // namespace dowse::analysis
