#include <absl/container/flat_hash_map.h>
#include <absl/hash/hash.h>
#include <absl/strings/escaping.h>
#include <fcntl.h>
#include <zlib.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "base/text.h"
#include "formats/even_samples.h"
#include "formats/heap_history.h"
#include "formats/pprof/pprof.h"
#include "formats/pprof/profile.pb.h"

namespace dowse::formats::pprof {
namespace {

using analysis::Metric;
using capture::Model;

// The metrics that share a file. Go's come in Go's order, which is what other tools expect.
constexpr std::array kGoHeapColumns{Metric::kAllocations, Metric::kAllocated, Metric::kLiveBlocks,
                                    Metric::kLive};
constexpr std::array kOwnHeapColumns{Metric::kPeak, Metric::kTemporary};
constexpr std::array kTimeColumns{Metric::kSamples, Metric::kCpu, Metric::kWall};

// Any other metric has the file to itself.
std::vector<Metric> ColumnsFor(const analysis::Scope& scope, Metric metric) {
  std::vector<Metric> columns;
  const auto add = [&](const auto& offered) {
    std::ranges::copy_if(offered, std::back_inserter(columns), [&](Metric column) {
      const bool counts_cpu = column == Metric::kSamples && scope.Knows(Metric::kCpu) &&
                              !scope.model().start.import().has_no_unit();
      return column == metric || counts_cpu || scope.Knows(column);
    });
  };
  const auto is_among = [&](const auto& group) { return std::ranges::count(group, metric) != 0; };
  const bool is_own = is_among(kOwnHeapColumns);
  if (is_own || is_among(kGoHeapColumns)) add(kGoHeapColumns);
  if (is_own) add(kOwnHeapColumns);
  if (is_own || is_among(kTimeColumns)) add(kTimeColumns);
  return columns.empty() ? std::vector{metric} : columns;
}

// Protobuf messages can be joined end to end, so the profile is written in pieces.
class ProfileWriter {
 public:
  ProfileWriter(const analysis::Profile& profile, std::optional<uint64_t> scrape_seed, gzFile file)
      : profile_(profile),
        model_(profile.model()),
        scrape_seed_(scrape_seed),
        file_(file),
        columns_(ColumnsFor(profile.scope, profile.measurement.metric)) {
    Text("");
  }

  bool Write() {
    if (is_mutex_profile_) values_.push_back(Contentions());
    for (const Metric column : columns_) values_.push_back(ValuesOf(column));
    AddHeader();
    AddMappings();
    for (const capture::CellId id : model_.cells.ids()) {
      AddSample(id);
      if (piece_.sample_size() == 1024 && !WritePiece()) return false;
    }
    return WritePiece();
  }

 private:
  bool WritePiece() {
    const std::string bytes = piece_.SerializeAsString();
    piece_.Clear();
    return gzfwrite(bytes.data(), 1, bytes.size(), file_) == bytes.size();
  }

  Table<capture::CellId, capture::Estimate> ValuesOf(Metric metric) {
    const bool counts_cpu = metric == Metric::kSamples && !model_.start.import().has_no_unit();
    analysis::Measurement measured =
        analysis::Measure(profile_.scope, counts_cpu ? Metric::kCpu : metric);
    if (!counts_cpu) return std::move(measured.cells);
    period_ns_ = EvenPeriodOf(model_, measured);
    for (const capture::CellId id : model_.cells.ids())
      measured.cells[id] = {static_cast<double>(EvenCountOf(measured.cells[id].value, period_ns_))};
    return std::move(measured.cells);
  }

  // A holder has a part in each wait, as large as its share of the time.
  Table<capture::CellId, capture::Estimate> Contentions() const {
    Table<capture::CellId, capture::Estimate> counts(model_.cells.size());
    for (const auto& [cell, time] : analysis::LockTimesOf(profile_.scope, columns_[0]))
      counts[cell].value = time.waits;
    return counts;
  }

  uint64_t WidestInterval() const {
    uint64_t widest = 0;
    for (const capture::ProcessId id : model_.processes.ids()) {
      if (profile_.scope.Has(id))
        widest = std::max(widest, model_.processes[id].facts.mean_interval());
    }
    return widest;
  }

  int64_t Text(const std::string& text) {
    const auto [entry, is_new] = strings_.try_emplace(text, strings_.size());
    if (is_new) piece_.add_string_table(Printable(text));
    return entry->second;
  }

  void AddHeader() {
    if (is_mutex_profile_) {
      ValueType& type = *piece_.add_sample_type();
      type.set_type(Text("contentions"));
      type.set_unit(Text("count"));
    }
    for (const Metric column : columns_) {
      ValueType& type = *piece_.add_sample_type();
      type.set_type(Text(analysis::InfoOf(column).pprof_type));
      type.set_unit(Text(std::string(analysis::UnitOf(column))));
      if (column == profile_.measurement.metric) piece_.set_default_sample_type(type.type());
    }
    const bool is_time = analysis::IsTime(profile_.measurement.metric);
    piece_.mutable_period_type()->set_type(Text(is_time ? "cpu" : "space"));
    piece_.mutable_period_type()->set_unit(Text(is_time ? "nanoseconds" : "bytes"));
    if (is_mutex_profile_) *piece_.mutable_period_type() = piece_.sample_type(0);
    piece_.set_period(std::max<int64_t>(
        static_cast<int64_t>(is_time ? Rounded(period_ns_) : WidestInterval()), 1));
    piece_.set_time_nanos(static_cast<int64_t>(model_.start.unix_time_ns()));
    piece_.set_duration_nanos(static_cast<int64_t>(model_.duration_ns));
    for (const analysis::Warning& warning : profile_.warnings)
      piece_.add_comment(
          Text((warning.kind == analysis::Warning::Kind::kFigures ? "warning: " : "note: ") +
               warning.text));
  }

  uint64_t StartOf(capture::ModuleId id) const {
    if (!scrape_seed_) return 0;
    const capture::proto::Module& module = model_.modules[id];
    return kMadeUpBit | (kMadeUpPlaces & absl::HashOf(*scrape_seed_, id == capture::ModuleId{},
                                                      module.path(), module.build_id()));
  }

  // pprof takes the first mapping for the program.
  void AddMappings() {
    std::vector<capture::ModuleId> order;
    for (const capture::ModuleId id : model_.modules.ids()) order.push_back(id);
    std::ranges::stable_sort(order, {}, [this](capture::ModuleId id) {
      // Other tools' files do not say which module that is.
      const std::string_view name = BaseName(model_.modules[id].path());
      const bool is_library = name.empty() || name.starts_with('[') || name.ends_with(".so") ||
                              name.find(".so.") != std::string_view::npos;
      return std::pair(!model_.modules[id].is_executable(), is_library);
    });
    Table<capture::ModuleId, uint64_t> limits(model_.modules.size());
    for (const capture::FrameId id : model_.frames.ids()) {
      const capture::Frame& frame = model_.frames[id];
      limits[frame.module] = std::max(limits[frame.module], frame.address + 1);
    }
    for (const capture::ModuleId id : order) {
      if (limits[id] == 0) continue;
      Mapping& mapping = *piece_.add_mapping();
      mapping.set_id(mapping_ids_[id] = piece_.mapping_size());
      mapping.set_memory_start(StartOf(id));
      mapping.set_memory_limit(StartOf(id) + limits[id]);
      mapping.set_filename(Text(model_.modules[id].path()));
      mapping.set_build_id(Text(absl::BytesToHexString(model_.modules[id].build_id())));
      mapping.set_has_functions(true);
      mapping.set_has_filenames(true);
      mapping.set_has_line_numbers(true);
      mapping.set_has_inline_frames(true);
    }
  }

  // Some servers insist that ids count up from one.
  uint64_t LocationOf(capture::FrameId id) {
    if (location_ids_[id] != 0) return location_ids_[id];
    const capture::Frame& frame = model_.frames[id];
    Location& location = *piece_.add_location();
    location.set_id(location_ids_[id] = ++location_count_);
    location.set_mapping_id(mapping_ids_[frame.module]);
    location.set_address(frame.is_cut() && !scrape_seed_ ? 0
                                                         : StartOf(frame.module) + frame.address);
    for (const capture::Location& call : model_.LocationsOf(frame)) {
      Line& line = *location.add_line();
      line.set_function_id(FunctionId(model_.NameOf(frame, &call), model_.strings[call.file]));
      line.set_line(call.line);
    }
    if (location.line().empty())
      location.add_line()->set_function_id(FunctionId(model_.NameOf(frame, nullptr), ""));
    return location.id();
  }

  uint64_t FunctionId(const std::string& name, const std::string& file) {
    const auto [entry, is_new] =
        functions_.try_emplace({Text(name), Text(file)}, functions_.size() + 1);
    if (is_new) {
      Function& function = *piece_.add_function();
      function.set_id(entry->second);
      function.set_name(entry->first.first);
      function.set_filename(entry->first.second);
    }
    return entry->second;
  }

  void AddSample(capture::CellId id) {
    if (std::ranges::all_of(values_, [id](const auto& column) { return column[id].value < 0.5; }))
      return;
    const capture::Cell& cell = model_.cells[id];
    Sample& sample = *piece_.add_sample();
    for (const auto& column : values_)
      sample.add_value(static_cast<int64_t>(Rounded(column[id].value)));
    // Each of these stacks ends in the same mark, which would take all the flat time.
    const bool has_mark =
        is_mutex_profile_ && model_.stacks[cell.stack].caller != capture::StackId{};
    for (capture::StackId at = has_mark ? model_.stacks[cell.stack].caller : cell.stack;
         at != capture::StackId{}; at = model_.stacks[at].caller)
      sample.add_location_id(LocationOf(model_.stacks[at].frame));
    if (!scrape_seed_) AddLabels(cell, sample);
  }

  void AddLabels(const capture::Cell& cell, Sample& sample) {
    const auto label = [&](const std::string& key, const std::string& value) {
      Label& added = *sample.add_label();
      added.set_key(Text(key));
      added.set_str(Text(value));
    };
    if (const int32_t pid = model_.processes[cell.process].facts.pid(); pid != 0) {
      label("pid", std::to_string(pid));
      label("thread", model_.threads[cell.thread].name());
    }
    for (const auto& [key, value] : model_.LabelsOf(cell.labels)) label(key, value);
    const capture::Counters& total = cell.total;
    if (!analysis::IsTime(profile_.measurement.metric) && total.allocations.value >= 0.5 &&
        !model_.start.import().has_no_unit()) {
      Label& size = *sample.add_label();
      size.set_key(Text("bytes"));
      size.set_num_unit(size.key());
      size.set_num(static_cast<int64_t>(Rounded(total.allocated.value / total.allocations.value)));
    }
  }

  const analysis::Profile& profile_;
  const Model& model_;
  std::optional<uint64_t> scrape_seed_;
  gzFile file_;
  std::vector<Metric> columns_;
  bool is_mutex_profile_ = analysis::IsOfLocks(profile_.measurement.metric);  // As Go's.
  std::vector<Table<capture::CellId, capture::Estimate>> values_;
  double period_ns_ = 1;
  Profile piece_;
  Table<capture::FrameId, uint64_t> location_ids_{model_.frames.size()};
  uint64_t location_count_ = 0;
  absl::flat_hash_map<std::string, int64_t> strings_;
  absl::flat_hash_map<std::pair<int64_t, int64_t>, uint64_t> functions_;
  Table<capture::ModuleId, uint64_t> mapping_ids_{model_.modules.size()};
};

bool WriteProfile(const analysis::Profile& profile, std::optional<uint64_t> scrape_seed, int fd) {
  gzFile file = gzdopen(fcntl(fd, F_DUPFD_CLOEXEC, 0), "wb3");
  if (file == nullptr) return false;
  const bool is_written = ProfileWriter(profile, scrape_seed, file).Write();
  return gzclose(file) == Z_OK && is_written;
}

}  // namespace

bool Export(const analysis::Profile& profile, int fd) {
  return WriteProfile(profile, std::nullopt, fd);
}

bool ExportScrape(const analysis::Profile& profile, uint64_t seed, int fd) {
  return WriteProfile(profile, seed, fd);
}

}  // namespace dowse::formats::pprof
