// Follows the title that a process gives itself by writing over its command line.
#pragma once

#include <absl/strings/ascii.h>
#include <absl/strings/str_join.h>
#include <sys/types.h>

#include <algorithm>
#include <cstdint>
#include <string>

#include "collector/counting/consumer.h"
#include "process/facts.h"

namespace dowse::collector {

class TitleWatch final : public Consumer {
 public:
  explicit TitleWatch(pid_t pid) : pid_(pid) {}

  // Most set it as they start, so the looks grow rarer.
  void Look(uint64_t now_ns) {
    constexpr uint64_t kLongestRest = 5'000'000'000;
    if (now_ns < next_look_ns_) return;
    next_look_ns_ = now_ns + (rest_ns_ = std::min(2 * rest_ns_, kLongestRest));
    if (std::string title = Joined(process::CommandOf(pid_)); !title.empty())
      title_ = std::move(title);
  }

  void Describe(capture::proto::Process& facts) const override {
    // The agent sends only the start of a long one, and the loader drops its own words.
    const bool is_command = title_.empty() || title_.ends_with(Joined(facts.command())) ||
                            title_.starts_with(Joined(facts.command()));
    facts.set_title(is_command ? "" : title_);
  }

 private:
  static std::string Joined(const auto& words) {
    return std::string(absl::StripAsciiWhitespace(absl::StrJoin(words, " ")));
  }

  pid_t pid_;
  std::string title_;
  uint64_t rest_ns_ = 10'000'000;
  uint64_t next_look_ns_ = 0;
};

}  // namespace dowse::collector
