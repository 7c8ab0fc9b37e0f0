#include "recording/perfetto_config.h"

#include <absl/strings/str_join.h>
#include <absl/strings/str_split.h>
#include <google/protobuf/io/tokenizer.h>
#include <google/protobuf/text_format.h>

#include <algorithm>
#include <bit>
#include <set>

#include "recording/perfetto_config.pb.h"
#include "wire/shared_memory.h"

namespace dowse::recording {
namespace {

using google::protobuf::TextFormat;
using perfetto::HeapprofdConfig;

constexpr int kDeepestNesting = 64;
constexpr size_t kMostPlans = 16;
constexpr size_t kMostWarnings = 64;
constexpr uint64_t kMillisecond = 1'000'000;
constexpr std::string_view kMallocHeap = "libc.malloc";

// The parser skips the fields that we do not declare, and tells this of each.
class Messages : public google::protobuf::io::ErrorCollector {
 public:
  explicit Messages(const std::string& path) : path_(path) {}

  void AddError(int line, int column, const std::string& message) override {
    if (error.ok()) error = Error("{}:{}:{}: {}", path_, line + 1, column + 1, message);
  }

  void AddWarning(int line, int /*column*/, const std::string& message) override {
    // It reads: Message type "TYPE" has no field named "FIELD".
    const std::vector<std::string> parts = absl::StrSplit(message, '"');
    if (parts.size() < 4) return;
    if (parts[1].find("HeapprofdConfig") != std::string::npos) {
      Warn(line, parts[3] + " is not a heapprofd option that dowse has, and is ignored");
    } else if (!parts[3].ends_with("_config") || !parts[1].ends_with("DataSourceConfig")) {
      ignored.insert(parts[3]);
    }
  }

  void Warn(int line, const std::string& text) {
    if (warnings.size() < kMostWarnings)
      warnings.push_back(fmt::format("{}:{}: {}", path_, line + 1, text));
  }

  Status error;
  std::vector<std::string> warnings;
  std::set<std::string> ignored;

 private:
  const std::string& path_;
};

// Turns one data source into a plan.
class Converter {
 public:
  Converter(const std::string& path, const HeapprofdConfig& config,
            const TextFormat::ParseInfoTree* places, int line)
      : path_(path), config_(config), places_(places), line_(line) {}

  Result<Plan> Convert() {
    DOWSE_TRY(ReadTargets());
    DOWSE_TRY(ReadHeaps());
    DOWSE_TRY(ReadBuffer());
    collector::Options& options = plan_.options;
    options.unnamed_prefixes.assign(config_.skip_symbol_prefix().begin(),
                                    config_.skip_symbol_prefix().end());
    options.guardrails = {
        uint64_t{config_.max_heapprofd_memory_kb()} << 10U,
        std::min<uint64_t>(config_.max_heapprofd_cpu_secs(), UINT32_MAX) * 1000 * kMillisecond};
    if (const auto& dumps = config_.continuous_dump_config(); dumps.dump_interval_ms() != 0) {
      options.first_dump_ns = dumps.dump_phase_ms() * kMillisecond;
      options.dump_period_ns =
          std::max(dumps.dump_interval_ms() * kMillisecond, kShortestDumpPeriod);
    }
    plan_.dumps_at_peak = config_.dump_at_max();
    return plan_;
  }

 private:
  Status Complain(const char* name, const char* complaint) const {
    if (path_.empty()) return Error("{} {}", name, complaint);
    const auto* field = HeapprofdConfig::descriptor()->FindFieldByName(name);
    const int line =
        places_ != nullptr ? places_->GetLocation(field, field->is_repeated() ? 0 : -1).line : -1;
    return Error("{}:{}: {} {}", path_, (line >= 0 ? line : line_) + 1, name, complaint);
  }

  Status ReadTargets() {
    if (config_.no_startup() && config_.no_running())
      return Complain("no_running", "and no_startup together leave nothing to record");
    if (std::ranges::any_of(config_.pid(),
                            [](uint64_t pid) { return pid == 0 || pid > INT32_MAX; }))
      return Complain("pid", "is out of range");
    plan_.rule = {{config_.pid().begin(), config_.pid().end()},
                  {config_.process_cmdline().begin(), config_.process_cmdline().end()},
                  {config_.native_binary_name().begin(), config_.native_binary_name().end()},
                  config_.all(),
                  !config_.no_running(),
                  !config_.no_startup(),
                  uint64_t{config_.min_anonymous_memory_kb()} << 10U};
    return {};
  }

  static bool IsInterval(uint64_t bytes) { return bytes != 0 && bytes <= wire::kMaxIntervalBytes; }
  static uint64_t AsInterval(uint64_t bytes) { return bytes == 1 ? 0 : bytes; }

  Status ReadHeaps() {
    const auto& own_intervals = config_.heap_sampling_intervals();
    const bool needs_common = own_intervals.empty() || config_.sampling_interval_bytes() != 0;
    if (needs_common && !IsInterval(config_.sampling_interval_bytes()))
      return Complain("sampling_interval_bytes", "must be from 1 to 4294967296");
    if (!own_intervals.empty() && (own_intervals.size() != config_.heaps_size() ||
                                   !std::ranges::all_of(own_intervals, IsInterval)))
      return Complain("heap_sampling_intervals",
                      "needs one value from 1 to 4294967296 for each of heaps");
    const uint64_t common =
        AsInterval(needs_common ? config_.sampling_interval_bytes() : own_intervals[0]);

    collector::HeapChoices heaps;
    if (config_.all_heaps()) heaps.others = common;
    if (config_.all_heaps() || config_.heaps().empty())
      heaps.named[std::string(kMallocHeap)] = common;
    const auto spelt = [](const std::string& name) {
      return name == "malloc" ? std::string(kMallocHeap) : name;
    };
    for (int i = 0; i < config_.heaps_size(); ++i)
      heaps.named[spelt(config_.heaps(i))] =
          own_intervals.empty() ? common : AsInterval(own_intervals[i]);
    for (const std::string& name : config_.exclude_heaps()) heaps.named[spelt(name)].reset();
    const auto malloc = heaps.named.extract(std::string(kMallocHeap));
    if (heaps.named.size() > wire::kMaxHeapChoices)
      return Complain("heaps", "and exclude_heaps may name 64 heaps at most");
    plan_.options.ignores_heap = !malloc || !malloc.mapped();
    plan_.options.interval = malloc ? malloc.mapped().value_or(common) : common;
    plan_.options.heaps = std::move(heaps);
    return {};
  }

  Status ReadBuffer() {
    constexpr uint64_t kSmallest = 8192;
    constexpr uint64_t kLargest = 512 << 20;
    collector::Options& options = plan_.options;
    const uint64_t bytes = config_.shmem_size_bytes() != 0 ? config_.shmem_size_bytes() : 8 << 20;
    if (bytes < kSmallest || (bytes < kLargest && !std::has_single_bit(bytes)))
      return Complain("shmem_size_bytes", "must be a power of two, and at least 8192");
    options.ring_bytes = std::clamp<uint64_t>(bytes, wire::kMinRingBytes, kLargest);
    options.when_full = config_.block_client() ? wire::WhenFull::kWait : wire::WhenFull::kStop;
    options.longest_wait_us = config_.block_client() ? config_.block_client_timeout_us() : 0;
    options.widens_below_bytes = std::min(config_.adaptive_sampling_shmem_threshold(), kLargest);
    if (const uint64_t widest = config_.adaptive_sampling_max_sampling_interval_bytes();
        IsInterval(widest))
      options.widest_interval = widest;
    return {};
  }

  const std::string& path_;
  const HeapprofdConfig& config_;
  const TextFormat::ParseInfoTree* places_;
  int line_;
  Plan plan_;
};

template <typename Message>
const google::protobuf::FieldDescriptor* Field(const char* name) {
  return Message::descriptor()->FindFieldByName(name);
}

}  // namespace

Result<Plan> ReadHeapprofdConfig(const std::string& bytes) {
  HeapprofdConfig config;
  if (!config.ParseFromString(bytes)) return Error("heapprofd_config is malformed");
  auto plan = Converter("", config, nullptr, 0).Convert();
  if (plan.ok() && plan->rule.empty())
    return Error("heapprofd_config names no process; give pid, process_cmdline or all");
  return plan;
}

Result<Plans> ReadPerfettoConfig(const std::string& path, std::string_view text) {
  if (text.size() > kMostConfigBytes)
    return Error("{} is larger than 1 MiB, which no config is", path);
  if (text.find('\0') != std::string_view::npos)
    return Error("{} is binary or UTF-16; save it as UTF-8 text", path);
  if (text.starts_with("\xef\xbb\xbf")) text.remove_prefix(3);

  perfetto::TraceConfig trace;
  Messages messages(path);
  TextFormat::ParseInfoTree places;
  TextFormat::Parser parser;
  parser.AllowUnknownField(true);
  parser.SetRecursionLimit(kDeepestNesting);
  parser.RecordErrorsTo(&messages);
  parser.WriteLocationsTo(&places);
  parser.ParseFromString(std::string(text), &trace);
  DOWSE_TRY(messages.error);

  Plans made;
  const auto* sources = Field<perfetto::TraceConfig>("data_sources");
  for (int i = 0; i < trace.data_sources_size(); ++i) {
    const perfetto::DataSourceConfig& source = trace.data_sources(i).config();
    const int line = std::max(places.GetLocation(sources, i).line, 0);
    if (!source.has_heapprofd_config() && !source.name().ends_with(".heapprofd")) {
      messages.Warn(line, fmt::format("the data source '{}' is not one of dowse's, and is ignored",
                                      source.name()));
      continue;
    }
    const TextFormat::ParseInfoTree* tree =
        places.GetTreeForNested(sources, i)
            ->GetTreeForNested(Field<perfetto::TraceConfig::DataSource>("config"), -1);
    auto plan =
        Converter(path, source.heapprofd_config(),
                  tree->GetTreeForNested(Field<perfetto::DataSourceConfig>("heapprofd_config"), -1),
                  line)
            .Convert();
    DOWSE_TRY(plan.status());
    if (made.plans.size() == kMostPlans)
      return Error("{}:{}: at most {} heap profiles can be asked for", path, line + 1, kMostPlans);
    if (trace.duration_ms() != 0) plan->duration_ns = trace.duration_ms() * kMillisecond;
    made.plans.push_back(*std::move(plan));
  }
  if (made.plans.empty()) return Error("{} has no data source named android.heapprofd", path);
  made.warnings = std::move(messages.warnings);
  if (!messages.ignored.empty())
    made.warnings.push_back(
        fmt::format("{}: these are for Perfetto's tracing service, and are ignored: {:.500}", path,
                    absl::StrJoin(messages.ignored, ", ")));
  return made;
}

}  // namespace dowse::recording
