#include <absl/strings/ascii.h>
#include <absl/strings/escaping.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_join.h>

#include <algorithm>
#include <array>
#include <map>

#include "analysis/selection/selection.h"
#include "base/text.h"
#include "formats/capture_builder.h"
#include "formats/heap_history.h"
#include "formats/input.h"
#include "formats/pprof/pprof.h"
#include "formats/pprof/profile.pb.h"

namespace dowse::formats::pprof {
namespace {

using analysis::Metric;

constexpr size_t kMostLabels = 32;

// What an import can hold. Any other sample type comes in as numbers without a unit.
constexpr std::array kImportable{Metric::kAllocations, Metric::kAllocated, Metric::kLiveBlocks,
                                 Metric::kLive,        Metric::kCpu,       Metric::kWall,
                                 Metric::kPeak,        Metric::kTemporary};

// The names of gperftools, jemalloc and Perfetto's traceconv.
constexpr auto kOtherNames = std::to_array<std::pair<std::string_view, Metric>>({
    {"objects", Metric::kLiveBlocks},
    {"space", Metric::kLive},
    {"Total malloc count", Metric::kAllocations},
    {"Total malloc size", Metric::kAllocated},
    {"Unreleased malloc count", Metric::kLiveBlocks},
    {"Unreleased malloc size", Metric::kLive},
});

std::optional<Metric> MeaningOf(std::string_view type) {
  for (const Metric metric : kImportable) {
    if (type == analysis::InfoOf(metric).pprof_type) return metric;
  }
  for (const auto& [name, metric] : kOtherNames) {
    if (type == name) return metric;
  }
  return std::nullopt;
}

// Zero if the unit does not suit the metric.
double ScaleOf(std::string_view unit, Metric metric) {
  static const std::map<std::string_view, double> kTimes{
      {"nanoseconds", 1},    {"ns", 1},   {"microseconds", 1e3}, {"us", 1e3},
      {"milliseconds", 1e6}, {"ms", 1e6}, {"seconds", 1e9}};
  static const std::map<std::string_view, double> kSizes{
      {"bytes", 1}, {"kilobytes", 1 << 10}, {"megabytes", 1 << 20}};
  if (!analysis::IsTime(metric) && !analysis::CountsBytes(metric)) return 1;
  const auto& scales = analysis::IsTime(metric) ? kTimes : kSizes;
  const auto found = scales.find(unit);
  return found != scales.end() ? found->second : 0;
}

Status Damaged(const char* how) {
  return Error("is a pprof profile that is cut off or damaged: {}", how);
}

class Reader {
 public:
  explicit Reader(CaptureBuilder& builder) : builder_(builder) {}

  // The tables may come after the samples that use them.
  Status Read(std::string_view bytes) {
    DOWSE_TRY(ReadTables(bytes));
    DOWSE_TRY(ChooseColumns());
    DOWSE_TRY(ReadLocations());
    Sample sample;
    while (const auto field = TakeField(bytes)) {
      if (field->number != Profile::kSampleFieldNumber) continue;
      if (!Parse(field->payload, sample)) return Damaged("a sample cannot be read");
      DOWSE_TRY(Add(sample));
    }
    Describe();
    return has_bad_string_ ? Damaged("a string is missing") : Status();
  }

 private:
  struct Column {
    int index = -1;
    double scale = 1;
  };

  Status ReadTables(std::string_view bytes) {
    Profile part;
    while (const auto field = TakeField(bytes)) {
      if (field->number == Profile::kSampleFieldNumber) continue;
      if (field->number == Profile::kStringTableFieldNumber) {
        strings_.push_back(field->payload);
        continue;
      }
      const auto lacks_id = [](const auto& rows) { return !rows.empty() && rows[0].id() == 0; };
      if (!Parse(field->whole, part) || lacks_id(part.mapping()) || lacks_id(part.location()) ||
          lacks_id(part.function()))
        return Damaged("a table cannot be read");
      profile_.MergeFrom(part);
      if (profile_.sample_type_size() > kMostColumns)
        return Damaged("it has too many sample types");
    }
    if (!bytes.empty()) return Damaged("it ends in the middle of a field");
    if (strings_.empty() || !strings_[0].empty()) return Damaged("it has no table of strings");
    return {};
  }

  std::string Text(int64_t index) {
    constexpr size_t kLongest = 4096;
    const bool exists = index >= 0 && std::cmp_less(index, strings_.size());
    has_bad_string_ |= !exists;
    return exists ? std::string(strings_[index].substr(0, kLongest)) : "";
  }

  Column& ColumnOf(Metric metric) { return columns_[IndexOf(metric)]; }
  bool Has(Metric metric) { return ColumnOf(metric).index >= 0; }

  Status ChooseColumns() {
    if (profile_.sample_type().empty()) return Damaged("it has no sample types");
    const std::string period_type = Text(profile_.period_type().type());
    const double period = static_cast<double>(std::max<int64_t>(profile_.period(), 0));
    period_ns_ = period * ScaleOf(Text(profile_.period_type().unit()), Metric::kCpu);
    if (period_type == "space" && period > 1) interval_ = std::min(period, 1e10);
    int shown = profile_.sample_type_size() - 1;
    std::vector<std::string> others;
    for (int i = 0; i < profile_.sample_type_size(); ++i) {
      const ValueType& type = profile_.sample_type(i);
      const std::string name = Text(type.type());
      if (type.type() == profile_.default_sample_type()) shown = i;
      const std::optional<Metric> meaning = MeaningOf(name);
      if (const double scale = meaning ? ScaleOf(Text(type.unit()), *meaning) : 0; scale != 0) {
        ColumnOf(*meaning) = {i, scale};
      } else if (name == "samples") {
        counts_ = i;
      } else {
        others.push_back(name);
      }
    }
    if (counts_ >= 0 && !Has(Metric::kCpu) && period_type == "cpu" && period_ns_ > 1)
      ColumnOf(Metric::kCpu) = {counts_, period_ns_};
    if (std::ranges::all_of(columns_, [](const Column& column) { return column.index < 0; })) {
      columns_.fill({shown});
      ColumnOf(Metric::kWall) = {};
      const ValueType& type = profile_.sample_type(shown);
      builder_.about().set_has_no_unit(true);
      builder_.Note(fmt::format("The numbers are the profile's {}, in {}.", Text(type.type()),
                                Text(type.unit())));
      std::erase(others, Text(type.type()));
      interval_ = period_ns_ = 0;
    }
    if (!others.empty())
      builder_.Note("These sample types were left out: " + absl::StrJoin(others, ", ") + ".");
    return {};
  }

  // Addresses are as the process saw them. Without the binary, its file offset is the nearest to
  // ours, and `symbolize` must not take that for the real thing.
  Status ReadLocations() {
    absl::flat_hash_map<uint64_t, std::pair<capture::ModuleId, uint64_t>> mappings{
        {0, {builder_.ModuleFor("", ""), 0}}};
    for (const Mapping& mapping : profile_.mapping()) {
      const std::string hex = Text(mapping.build_id());
      const bool is_unmoved = (mapping.memory_start() == 0 ||
                               (mapping.memory_start() & ~kMadeUpPlaces) == kMadeUpBit) &&
                              mapping.file_offset() == 0;
      const bool is_hex = hex.size() % 2 == 0 && std::ranges::all_of(hex, absl::ascii_isxdigit);
      mappings[mapping.id()] = {
          builder_.ModuleFor(Text(mapping.filename()),
                             is_unmoved && is_hex ? absl::HexStringToBytes(hex) : "",
                             mappings.size() == 1),
          mapping.memory_start() - mapping.file_offset()};
    }
    absl::flat_hash_map<uint64_t, const Function*> functions;
    for (const Function& function : profile_.function()) functions[function.id()] = &function;
    for (const Location& location : profile_.location()) {
      const auto mapping = mappings.find(location.mapping_id());
      if (mapping == mappings.end()) return Damaged("a mapping is missing");
      std::vector<symbols::Location> calls;
      for (const Line& line : location.line()) {
        const auto function = functions.find(line.function_id());
        if (function == functions.end()) return Damaged("a function is missing");
        if (calls.size() == kMostLines) break;
        const Function& found = *function->second;
        calls.push_back({Text(found.name() != 0 ? found.name() : found.system_name()),
                         Text(found.filename()), static_cast<uint32_t>(line.line())});
      }
      frames_[location.id()] = builder_.FrameFor(
          mapping->second.first, location.address() - mapping->second.second, calls);
    }
    return {};
  }

  Status Add(const Sample& sample) {
    if (sample.value_size() != profile_.sample_type_size())
      return Damaged("a sample has the wrong number of values");
    stack_.clear();
    for (auto id = sample.location_id().rbegin(); id != sample.location_id().rend(); ++id) {
      const auto frame = frames_.find(*id);
      if (frame == frames_.end()) return Damaged("a location is missing");
      stack_.push_back(frame->second);
    }
    const auto value = [&](Metric metric) {
      const Column& column = ColumnOf(metric);
      const double number =
          column.index < 0 ? 0 : static_cast<double>(sample.value(column.index)) * column.scale;
      if (number < 0)
        builder_.Warn("The profile has negative values, as a difference does. They were left out.");
      return std::clamp(number, 0.0, 4e18);
    };
    const auto bytes = [&](Metric metric) {
      return capture::Estimate{value(metric), value(metric) * interval_};
    };
    const capture::CellId cell = CellOf(sample);
    const double blocks = value(Metric::kAllocations);
    const double weight = interval_ * blocks / std::max(value(Metric::kAllocated), 1.0);
    const HeapChange change{0,
                            cell,
                            {bytes(Metric::kAllocated),
                             {blocks, std::min(blocks * weight, 1e26)},
                             bytes(Metric::kLive),
                             {value(Metric::kTemporary)},
                             value(Metric::kLiveBlocks)}};
    if (HasHeap()) builder_.heap().Add(change);
    if (Has(Metric::kPeak))
      builder_.heap().AddTotals(cell,
                                {change.counters, bytes(Metric::kPeak), bytes(Metric::kPeak)});
    if (const uint64_t time = Rounded(value(Metric::kCpu)); time != 0) {
      builder_.event_log().AddSample(cell, capture::proto::Samples::SUMMED, 0, time);
      cpu_ns_ += static_cast<double>(time);
      if (counts_ >= 0) cpu_samples_ += static_cast<double>(sample.value(counts_));
    }
    if (const uint64_t time = Rounded(value(Metric::kWall)); time != 0)
      builder_.event_log().AddSample(cell, capture::proto::Samples::OFF_CPU, 0, time);
    return {};
  }

  capture::CellId CellOf(const Sample& sample) {
    int32_t pid = 0;
    std::string thread;
    capture::LabelSetId labels{};
    size_t count = 0;
    for (const Label& label : sample.label()) {
      const std::string key = Text(label.key());
      const std::string value = label.str() != 0 ? Text(label.str()) : std::to_string(label.num());
      if (key == "bytes" && label.str() == 0) continue;
      if (int32_t number = 0; key == "pid" && pid == 0 && absl::SimpleAtoi(value, &number)) {
        pid = number;
      } else if (key == "thread" && thread.empty()) {
        thread = value;
      } else if (const auto larger = ++count <= kMostLabels
                                         ? builder_.event_log().WithLabel(labels, key, value)
                                         : capture::LabelSetId{};
                 larger != capture::LabelSetId{}) {
        labels = larger;
      } else {
        builder_.Note("Some labels were left out, because there are too many.");
      }
    }
    return builder_.CellFor(builder_.ThreadFor(ProcessOf(pid), 0, thread), builder_.StackOf(stack_),
                            {}, labels);
  }

  capture::ProcessId ProcessOf(int32_t pid) {
    capture::ProcessId& process = processes_[pid];
    if (process == capture::ProcessId{}) process = builder_.AddProcess(pid);
    return process;
  }

  bool HasHeap() {
    return std::ranges::any_of(std::array{Metric::kPeak, Metric::kLive, Metric::kAllocated,
                                          Metric::kAllocations, Metric::kTemporary},
                               [this](Metric metric) { return Has(metric); });
  }

  void Describe() {
    constexpr double kGoPeriod = 1e7;
    capture::proto::Import& about = builder_.about();
    about.set_has_no_timeline(true);
    about.set_lacks_peak(!Has(Metric::kPeak));
    about.set_lacks_live(!Has(Metric::kLive));
    about.set_lacks_allocated(!Has(Metric::kAllocated));
    about.set_lacks_allocations(!Has(Metric::kAllocations));
    about.set_lacks_temporary(!Has(Metric::kTemporary));
    capture::proto::Start& start = builder_.start();
    start.set_ignores_heap(!HasHeap());
    start.set_interval(Rounded(interval_));
    start.set_unix_time_ns(profile_.time_nanos());
    if (period_ns_ == 0) period_ns_ = cpu_samples_ > 0 ? cpu_ns_ / cpu_samples_ : kGoPeriod;
    const uint64_t period_ns = std::max<uint64_t>(Rounded(period_ns_), 1);
    if (Has(Metric::kCpu) && !about.has_no_unit()) start.set_cpu_period_ns(period_ns);
    if (Has(Metric::kWall)) start.set_wall_period_ns(period_ns);
    builder_.LastUntil(std::max<int64_t>(profile_.duration_nanos(), 0));
    if (processes_.empty()) ProcessOf(0);
    for (const auto& [pid, process] : processes_) {
      capture::proto::Process& facts = builder_.processes()[process];
      facts.set_mean_interval(start.interval());
      if (processes_.size() == 1 && !profile_.mapping().empty() &&
          profile_.mapping(0).filename() != 0)
        facts.add_command(Text(profile_.mapping(0).filename()));
      capture::proto::Peak peak;
      builder_.heap().AddPeak(peak);
      peak.set_process(IndexOf(process));
      builder_.heap().AddPeak(peak);
    }
    if (Has(Metric::kPeak) && processes_.size() > 1)
      builder_.Note("The profile has one peak, so each process's peak is its share of that one.");
    for (const int64_t comment : profile_.comment()) {
      const std::string text = Text(comment);
      if (text.starts_with("warning: ")) {
        builder_.Warn(text.substr(text.find(' ') + 1));
      } else {
        builder_.Note(text.starts_with("note: ") ? text.substr(text.find(' ') + 1) : text);
      }
    }
  }

  static constexpr int kMostColumns = 48;
  static constexpr size_t kMostLines = 256;

  CaptureBuilder& builder_;
  Profile profile_;  // Without its samples and strings.
  std::vector<std::string_view> strings_;
  bool has_bad_string_ = false;
  std::array<Column, analysis::kMetrics.size()> columns_;
  int counts_ = -1;  // The column with the number of CPU samples.
  double interval_ = 0;
  double period_ns_ = 0;
  double cpu_ns_ = 0;
  double cpu_samples_ = 0;
  absl::flat_hash_map<uint64_t, capture::FrameId> frames_;
  std::map<int32_t, capture::ProcessId> processes_;
  std::vector<capture::FrameId> stack_;
};

}  // namespace

Status Import(std::string_view bytes, CaptureBuilder& builder) {
  builder.about().set_format("a pprof profile");
  return Reader(builder).Read(bytes);
}

}  // namespace dowse::formats::pprof
