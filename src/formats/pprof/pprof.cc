#include "formats/pprof/pprof.h"

#include <absl/container/flat_hash_map.h>
#include <absl/strings/escaping.h>
#include <fcntl.h>
#include <zlib.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <string>
#include <utility>
#include <vector>

#include "base/text.h"
#include "formats/pprof/profile.pb.h"

namespace dowse::formats {
namespace {

using analysis::Metric;
using capture::Model;

struct Column {
  Metric metric;
  const char* type;
};

// The first four are Go's own, in Go's order, which is what other tools expect.
constexpr std::array<Column, 8> kColumns = {{{Metric::kAllocations, "alloc_objects"},
                                             {Metric::kAllocated, "alloc_space"},
                                             {Metric::kLiveBlocks, "inuse_objects"},
                                             {Metric::kLive, "inuse_space"},
                                             {Metric::kPeak, "peak_space"},
                                             {Metric::kTemporary, "temporary_objects"},
                                             {Metric::kCpu, "cpu"},
                                             {Metric::kWall, "wall"}}};

// Protobuf messages can be joined end to end, so the profile is written in pieces.
class ProfileWriter {
 public:
  ProfileWriter(const analysis::Answer& answer, gzFile file)
      : answer_(answer), model_(answer.model()), file_(file) {
    Text("");
    for (const Column& column : kColumns) {
      if (column.metric == answer.measurement.metric || answer.scope.Knows(column.metric))
        columns_.push_back(column);
    }
  }

  bool Write() {
    AddHeader();
    AddMappings();
    for (const capture::FrameId id : model_.frames.ids()) AddLocation(id);
    std::vector<analysis::Measurement> columns;
    columns.reserve(columns_.size());
    for (const Column& column : columns_)
      columns.push_back(analysis::Measure(answer_.scope, column.metric));
    for (const capture::CellId id : model_.cells.ids()) {
      AddSample(id, columns);
      if (piece_.sample_size() == 1024 && !WritePiece()) return false;
    }
    return WritePiece();
  }

 private:
  bool WritePiece() {
    const std::string bytes = std::exchange(piece_, {}).SerializeAsString();
    return gzfwrite(bytes.data(), 1, bytes.size(), file_) == bytes.size();
  }

  int64_t Text(const std::string& text) {
    const auto [entry, is_new] = strings_.try_emplace(text, strings_.size());
    if (is_new) piece_.add_string_table(Printable(text));
    return entry->second;
  }

  void AddHeader() {
    for (const Column& column : columns_) {
      pprof::ValueType& type = *piece_.add_sample_type();
      type.set_type(Text(column.type));
      type.set_unit(Text(analysis::UnitOf(column.metric)));
      if (column.metric == answer_.measurement.metric) piece_.set_default_sample_type(type.type());
    }
    const bool is_time = analysis::IsTime(answer_.measurement.metric);
    piece_.mutable_period_type()->set_type(Text(is_time ? "cpu" : "space"));
    piece_.mutable_period_type()->set_unit(Text(is_time ? "nanoseconds" : "bytes"));
    piece_.set_period(std::max<int64_t>(
        static_cast<int64_t>(is_time ? model_.start.cpu_period_ns() : model_.start.interval()), 1));
    piece_.set_time_nanos(static_cast<int64_t>(model_.start.unix_time_ns()));
    piece_.set_duration_nanos(static_cast<int64_t>(model_.duration_ns));
    for (const analysis::Warning& warning : answer_.warnings)
      piece_.add_comment(Text("warning: " + warning.text));
  }

  // pprof takes the first mapping for the program.
  void AddMappings() {
    std::vector<capture::ModuleId> order;
    for (const capture::ModuleId id : model_.modules.ids()) order.push_back(id);
    std::stable_partition(order.begin(), order.end(), [this](capture::ModuleId id) {
      return model_.modules[id].is_executable();
    });
    Table<capture::ModuleId, uint64_t> limits(model_.modules.size());
    for (const capture::FrameId id : model_.frames.ids()) {
      const capture::Frame& frame = model_.frames[id];
      limits[frame.module] = std::max(limits[frame.module], frame.address + 1);
    }
    for (const capture::ModuleId id : order) {
      if (limits[id] == 0) continue;
      pprof::Mapping& mapping = *piece_.add_mapping();
      mapping.set_id(mapping_ids_[id] = piece_.mapping_size());
      mapping.set_memory_limit(limits[id]);
      mapping.set_filename(Text(model_.modules[id].path()));
      mapping.set_build_id(Text(absl::BytesToHexString(model_.modules[id].build_id())));
      mapping.set_has_functions(true);
      mapping.set_has_filenames(true);
      mapping.set_has_line_numbers(true);
      mapping.set_has_inline_frames(true);
    }
  }

  void AddLocation(capture::FrameId id) {
    const capture::Frame& frame = model_.frames[id];
    pprof::Location& location = *piece_.add_location();
    location.set_id(IndexOf(id));
    location.set_mapping_id(mapping_ids_[frame.module]);
    location.set_address(frame.is_cut() ? 0 : frame.address);
    for (const capture::Location& call : model_.LocationsOf(frame)) {
      pprof::Line& line = *location.add_line();
      line.set_function_id(FunctionId(model_.NameOf(frame, &call), model_.strings[call.file]));
      line.set_line(call.line);
    }
    if (location.line().empty())
      location.add_line()->set_function_id(FunctionId(model_.NameOf(frame, nullptr), ""));
  }

  uint64_t FunctionId(const std::string& name, const std::string& file) {
    const auto [entry, is_new] =
        functions_.try_emplace({Text(name), Text(file)}, functions_.size() + 1);
    if (is_new) {
      pprof::Function& function = *piece_.add_function();
      function.set_id(entry->second);
      function.set_name(entry->first.first);
      function.set_filename(entry->first.second);
    }
    return entry->second;
  }

  void AddSample(capture::CellId id, const std::vector<analysis::Measurement>& columns) {
    if (std::ranges::all_of(columns,
                            [id](const auto& column) { return column.cells[id].value < 0.5; }))
      return;
    const capture::Cell& cell = model_.cells[id];
    pprof::Sample& sample = *piece_.add_sample();
    for (const auto& column : columns)
      sample.add_value(std::llround(std::clamp(column.cells[id].value, 0.0, 9e18)));
    for (capture::StackId at = cell.stack; at != capture::StackId{};
         at = model_.stacks[at].caller) {
      sample.add_location_id(IndexOf(model_.stacks[at].frame));
    }
    const auto label = [&](const std::string& key, const std::string& value) {
      pprof::Label& added = *sample.add_label();
      added.set_key(Text(key));
      added.set_str(Text(value));
    };
    label("pid", std::to_string(model_.processes[cell.process].facts.pid()));
    label("thread", model_.threads[cell.thread].name());
    for (const auto& [key, value] : model_.LabelsOf(cell.labels)) label(key, value);
  }

  const analysis::Answer& answer_;
  const Model& model_;
  gzFile file_;
  std::vector<Column> columns_;
  pprof::Profile piece_;
  absl::flat_hash_map<std::string, int64_t> strings_;
  absl::flat_hash_map<std::pair<int64_t, int64_t>, uint64_t> functions_;
  Table<capture::ModuleId, uint64_t> mapping_ids_{model_.modules.size()};
};

}  // namespace

bool WritePprof(const analysis::Answer& answer, int fd) {
  gzFile file = gzdopen(fcntl(fd, F_DUPFD_CLOEXEC, 0), "wb");
  if (file == nullptr) return false;
  const bool is_written = ProfileWriter(answer, file).Write();
  return gzclose(file) == Z_OK && is_written;
}

}  // namespace dowse::formats
