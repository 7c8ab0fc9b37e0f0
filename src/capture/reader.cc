#include "capture/reader.h"

#include <absl/container/flat_hash_map.h>
#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <utility>

#include "base/files.h"
#include "base/progress.h"
#include "capture/chunks.h"
#include "capture/columns.h"
#include "capture/event_log_reader.h"

namespace dowse::capture {
namespace {

constexpr uint64_t kLongestRecording = uint64_t{1} << 62U;
constexpr uint32_t kDeepestStack = 4096;
constexpr uint32_t kMostInlinedCalls = 1024;

}  // namespace

// Applies chunks to the model. Each method returns false if its input makes no sense, having added
// nothing that refers to what is not there.
class ModelBuilder {
 public:
  ModelBuilder(Model& model, InterpreterFrames frames) : model_(model), stacks_(model, frames) {
    string_ids_[""] = {};
  }

  bool Apply(const Chunk& chunk) {
    switch (chunk.kind) {
      case ChunkKind::kStart:
        return model_.start.ParseFromString(chunk.payload) &&
               model_.start.import().warnings_size() + model_.start.import().notes_size() <=
                   kMostImportRemarks;
      case ChunkKind::kUpdate:
        return update_.ParseFromString(chunk.payload) && AddUpdate();
      case ChunkKind::kSymbols: {
        proto::Symbols symbols;
        return symbols.ParseFromString(chunk.payload) && AddSymbols(symbols);
      }
      case ChunkKind::kEnd:
        model_.integrity = Integrity::kComplete;
        return model_.end.ParseFromString(chunk.payload) && ReachTime(model_.end.time_ns());
    }
    return true;
  }

 private:
  bool AddUpdate() {
    // The table of locks is made from single samples.
    if (model_.start.watches_locks() && !model_.history.is_known())
      model_.history = History::Of({}, "");
    if (!AddProcesses() || !AddThreads()) return false;
    for (const proto::Module& module : update_.modules()) {
      model_.modules.Add(module);
      stacks_.AddModule(module);
    }
    return AddEventLogNames(update_, model_) && AddFrames() && AddStacks() && AddCells() &&
           AddLocks(update_, model_) && AddSamples(update_.samples(), model_) &&
           AddEvents(update_.events(), model_) &&
           std::ranges::all_of(update_.ticks(),
                               [this](const auto& tick) { return AddTick(tick); }) &&
           std::ranges::all_of(update_.peaks(),
                               [this](const auto& peak) { return AddPeak(peak); }) &&
           AddInspections(update_, model_) && ReachTime(update_.time_ns());
  }

  bool ReachTime(uint64_t time_ns) {
    if (time_ns > kLongestRecording) return false;
    model_.duration_ns = std::max(model_.duration_ns, time_ns);
    return true;
  }

  bool AddProcesses() {
    for (const proto::Process& facts : update_.processes()) {
      if (facts.id() == 0 || facts.id() > model_.processes.size() || facts.parent() >= facts.id())
        return false;
      if (facts.id() == model_.processes.size()) model_.processes.Add({});
      model_.processes[ProcessId{facts.id()}].facts = facts;
    }
    return true;
  }

  bool AddThreads() {
    for (const proto::Thread& thread : update_.threads()) {
      if (thread.id() == 0 || thread.id() > model_.threads.size() || thread.process() == 0 ||
          !model_.processes.Has(thread.process())) {
        return false;
      }
      if (thread.id() == model_.threads.size()) model_.threads.Add({});
      model_.threads[ThreadId{thread.id()}] = thread;
      model_.thread_history.push_back(thread);
    }
    return true;
  }

  bool AddFrames() {
    if (update_.frame_modules_size() != update_.frame_addresses_size()) return false;
    for (int i = 0; i < update_.frame_modules_size(); ++i) {
      if (!model_.modules.Has(update_.frame_modules(i))) return false;
      model_.frames.Add({.module = ModuleId{update_.frame_modules(i)},
                         .address = update_.frame_addresses(i),
                         .offset = ValueOrZero(update_.frame_offsets(), i)});
    }
    return true;
  }

  bool AddStacks() {
    if (update_.stack_steps_size() != update_.stack_frames_size()) return false;
    for (int i = 0; i < update_.stack_steps_size(); ++i) {
      const uint32_t step = update_.stack_steps(i);
      const uint32_t frame = update_.stack_frames(i);
      if (step == 0 || step > stacks_.rows() || frame == 0 || !model_.frames.Has(frame))
        return false;
      const auto caller = static_cast<StackId>(stacks_.rows() - step);
      if (depths_[caller] == kDeepestStack) return false;
      depths_.Add(depths_[caller] + 1);
      stacks_.AddStack(caller, FrameId{frame});
    }
    return true;
  }

  bool AddCells() {
    const int rows = update_.cell_threads_size();
    if (update_.cell_stack_steps_size() != rows || update_.cell_heaps_size() != rows) return false;
    uint64_t stack = 0;
    for (int i = 0; i < rows; ++i) {
      const uint32_t thread = update_.cell_threads(i);
      stack += update_.cell_stack_steps(i);
      const uint32_t labels = ValueOrZero(update_.cell_label_sets(), i);
      if (thread == 0 || !model_.threads.Has(thread) || stack >= stacks_.rows() ||
          !model_.label_sets.Has(labels) ||
          (!model_.heaps.Has(update_.cell_heaps(i)) && HoldsBlocks(HeapId{update_.cell_heaps(i)})))
        return false;
      model_.cells.Add({.process = ProcessId{model_.threads[ThreadId{thread}].process()},
                        .thread = ThreadId{thread},
                        .heap = HeapId{update_.cell_heaps(i)},
                        .stack = stacks_.IdOf(static_cast<StackId>(stack)),
                        .labels = LabelSetId{labels}});
    }
    return true;
  }

  template <typename Column>
  bool DecodeCells(const Column& steps) {
    cells_.clear();
    uint64_t cell = 0;
    for (const int64_t step : steps) {
      cell += step;
      if (cell == 0 || !model_.cells.Has(cell)) return false;
      cells_.push_back(static_cast<CellId>(cell));
    }
    return true;
  }

  bool AddTick(const proto::Tick& tick) {
    if ((!model_.ticks.empty() && model_.ticks.back().time_ns > tick.time_ns()) ||
        !changes_.Read(tick, model_.cells.size()) || !ReachTime(tick.time_ns()))
      return false;
    model_.ticks.push_back({tick.time_ns(), tick.live_bytes(), tick.most_live_bytes()});
    for (const Change& change : changes_.rows()) model_.cells[change.cell].total += change.counters;
    model_.history.Add(changes_);
    return true;
  }

  bool AddPeak(const proto::Peak& peak) {
    const int rows = peak.cell_steps_size();
    if (!model_.processes.Has(peak.process()) || !FitsRows(peak.bytes(), rows) ||
        !FitsRows(peak.variances(), rows) || !IsSane(peak.rival_bytes()) ||
        !IsSane(peak.highest_bytes()) || !DecodeCells(peak.cell_steps())) {
      return false;
    }
    const bool is_joint = peak.process() == 0;
    model_.peaks[{ProcessId{peak.process()}, HeapId{peak.heap()}}] = {
        peak.time_ns(), peak.rival_bytes(), peak.highest_bytes(), peak.was_spike()};
    for (int row = 0; row < rows; ++row) {
      Cell& cell = model_.cells[cells_[row]];
      (is_joint ? cell.at_joint_peak : cell.at_process_peak) =
          Estimate{peak.bytes(row), peak.variances(row)};
    }
    return true;
  }

  bool AddSymbols(const proto::Symbols& symbols) {
    const auto is_string = [&](uint32_t index) {
      return std::cmp_less(index, symbols.strings_size());
    };
    const int locations = symbols.functions_size();
    if (symbols.frames_size() != symbols.location_counts_size() ||
        symbols.files_size() != locations || symbols.lines_size() != locations ||
        SumOf(symbols.location_counts()) != static_cast<uint64_t>(locations) ||
        !std::ranges::all_of(symbols.location_counts(),
                             [](uint32_t count) { return count <= kMostInlinedCalls; }) ||
        !std::ranges::all_of(symbols.functions(), is_string) ||
        !std::ranges::all_of(symbols.files(), is_string) ||
        !std::ranges::all_of(symbols.frames(),
                             [this](uint32_t frame) { return model_.frames.Has(frame); })) {
      return false;
    }
    std::vector<StringId> ids;
    for (const std::string& text : symbols.strings()) {
      const auto [entry, is_new] = string_ids_.try_emplace(text);
      if (is_new) entry->second = model_.strings.Add(text);
      ids.push_back(entry->second);
    }
    uint64_t first = model_.locations.size();
    for (int i = 0; i < locations; ++i) {
      model_.locations.push_back(
          {ids[symbols.functions(i)], ids[symbols.files(i)], symbols.lines(i)});
    }
    for (int i = 0; i < symbols.frames_size(); ++i) {
      Frame& frame = model_.frames[FrameId{symbols.frames(i)}];
      frame.first_location = first;
      frame.location_count = symbols.location_counts(i);

      first += frame.location_count;
    }
    return true;
  }

  Model& model_;
  StackFolder stacks_;
  proto::Update update_;
  TickChanges changes_;
  std::vector<CellId> cells_;
  Table<StackId, uint16_t> depths_;
  absl::flat_hash_map<std::string, StringId> string_ids_;
};

Result<Model> ReadCapture(int fd, const std::string& name, Detail detail,
                          InterpreterFrames frames) {
  ChunkReader chunks(fd);
  if (const Status status = chunks.ReadHeader(); !status.ok())
    return Error("{} {}", name, MessageOf(status));
  Model model;
  ModelBuilder builder(model, frames);
  Chunk chunk;
  ChunkReader::Outcome outcome{};
  struct stat file {};
  fstat(fd, &file);
  if (const bool is_regular = S_ISREG(file.st_mode); is_regular || detail == Detail::kEveryTick)
    model.history = History::Of(UniqueFd(is_regular ? fcntl(fd, F_DUPFD_CLOEXEC, 0) : -1), name);
  do {
    model.readable_bytes = chunks.bytes_read();
    ReportProgress("reading the capture", model.readable_bytes, file.st_size);
    outcome = chunks.Next(chunk);
  } while (outcome == ChunkReader::Outcome::kChunk && builder.Apply(chunk));

  ReportProgress("working out the answer");
  if (outcome == ChunkReader::Outcome::kCutOff) {
    model.integrity = Integrity::kUnfinished;
  } else if (outcome != ChunkReader::Outcome::kEndOfFile) {
    model.integrity = Integrity::kDamaged;
  }
  if (model.processes.size() == 1 && !model.start.targets().empty() &&
      outcome == ChunkReader::Outcome::kEndOfFile)
    return Error("{} holds no process: none has matched {}", name, model.start.targets());
  if (model.processes.size() == 1) {
    return Error("{} is {} before its first record", name,
                 model.integrity == Integrity::kDamaged ? "damaged" : "cut off");
  }
  return model;
}

Result<Model> ReadCapture(const std::string& path, Detail detail, InterpreterFrames frames) {
  const UniqueFd file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (!file.valid()) return SystemError("cannot open {}", path);
  return ReadCapture(file.get(), path, detail, frames);
}

struct CaptureFollower::Parts {
  ChunkReader chunks;
  ModelBuilder builder;
};

CaptureFollower::CaptureFollower(UniqueFd file, Detail detail)
    : file_(std::move(file)),
      parts_(
          new Parts{ChunkReader(file_.get()), ModelBuilder(model_, InterpreterFrames::kFolded)}) {
  if (detail == Detail::kEveryTick) model_.history = History::Of({}, "");
}

CaptureFollower::~CaptureFollower() = default;

bool CaptureFollower::ReadChunk() {
  model_.ticks.clear();
  model_.history.Clear();
  model_.events.clear();
  model_.event_texts.clear();
  model_.dumps.clear();
  model_.residents.clear();
  model_.surveys.clear();
  model_.footprints.clear();
  model_.scans.clear();
  model_.thread_history.clear();
  model_.mappings.clear();
  model_.hangs.clear();
  if (model_.integrity == Integrity::kDamaged) return false;
  ChunkReader& chunks = parts_->chunks;
  lseek(file_.get(), static_cast<off_t>(chunks.bytes_read()), SEEK_SET);
  Chunk chunk;
  if (chunks.bytes_read() == 0 && !chunks.ReadHeader().ok()) return false;
  const ChunkReader::Outcome outcome = chunks.Next(chunk);
  if (outcome == ChunkReader::Outcome::kEndOfFile || outcome == ChunkReader::Outcome::kCutOff)
    return false;
  if (outcome == ChunkReader::Outcome::kDamaged || !parts_->builder.Apply(chunk)) {
    model_.integrity = Integrity::kDamaged;
    return false;
  }
  model_.readable_bytes = chunks.bytes_read();
  return true;
}

}  // namespace dowse::capture
