// The program's own events, summarised.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "analysis/selection/scope.h"

namespace dowse::analysis {

inline constexpr std::array<std::string_view, 5> kSeverityNames = {"debug", "info", "warning",
                                                                   "error", "critical"};

struct MarkSummary {
  const capture::proto::Topic* topic;
  uint64_t count;
  double total_ns;
  int64_t median_ns;
  int64_t p99_ns;
  int64_t longest_ns;
};

struct CounterSummary {
  const capture::proto::Topic* topic;
  uint64_t count;
  const capture::Event* least;  // All three are null if it was never set.
  const capture::Event* most;
  const capture::Event* last;
};

struct LogSummary {
  const capture::proto::Topic* topic;
  size_t severity;
  uint64_t count;
  const capture::Event* last;
};

struct FileSummary {
  capture::TopicId id;
  uint64_t bytes;
  bool is_complete;
};

struct EventSummary {
  std::vector<MarkSummary> marks;  // The most time first.
  std::vector<CounterSummary> counters;
  std::vector<LogSummary> logs;                 // The gravest first.
  std::vector<const capture::Event*> metadata;  // The last for each key.
  std::vector<FileSummary> files;
};

EventSummary SummariseEvents(const Scope& scope);

// In the order of time, without files' parts.
std::vector<const capture::Event*> ListEvents(const Scope& scope);

// The last file of that name. One that lacks a part is an error.
Result<std::string> ExtractFile(const Scope& scope, const std::string& name);

size_t SeverityOf(const capture::Event& log);

}  // namespace dowse::analysis
