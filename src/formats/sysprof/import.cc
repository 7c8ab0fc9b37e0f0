#include <absl/container/flat_hash_set.h>
#include <absl/strings/str_split.h>
#include <absl/time/time.h>

#include <bit>

#include "formats/extras.h"
#include "formats/sysprof/import_survey.h"
#include "formats/sysprof/sysprof.h"
#include "sysprof/event_reader.h"

namespace dowse::formats::sysprof {
namespace {

using capture::CellId;
using capture::ProcessId;
using dowse::sysprof::Frame;
using dowse::sysprof::Take;
using layout::Type;

class FrameReader {
 public:
  FrameReader(const Survey& survey, ImportNames& names, CaptureBuilder& builder)
      : survey_(survey),
        extras_(survey.extras ? &*survey.extras : nullptr),
        names_(names),
        builder_(builder) {}

  void Read() {
    if (extras_ != nullptr) {
      RestoreExport();
    } else {
      FindProcesses();
    }
    if (builder_.processes().size() == 1) return;
    DefineCountersEarly();
    for (const auto* frames : {&survey_.timed, &survey_.files}) {
      for (const Frame& frame : *frames) {
        if (!Add(frame)) builder_.end().set_stray_frames(builder_.end().stray_frames() + 1);
      }
    }
    if (extras_ != nullptr) {
      RestoreTotals();
    } else {
      DescribeForeignCapture();
    }
  }

 private:
  struct Block {
    CellId cell;
    double bytes;
    uint64_t time_ns;
  };

  void RestoreExport() {
    builder_.Restore(extras_->recording());
    names_.AddExtras(*extras_);
    own_cells_.resize(extras_->cells_size());
    if (std::cmp_less_equal(extras_->heap(), extras_->recording().heaps_size()) &&
        extras_->heap() != 0) {
      heap_ = builder_.event_log().HeapNamed(
          extras_->recording().heaps(static_cast<int>(extras_->heap() - 1)));
      builder_.start().set_ignores_malloc(true);
    }
    for (const ProcessId id : builder_.processes().ids()) {
      const capture::proto::Process& facts = builder_.processes()[id];
      processes_[{facts.pid(), facts.start_ns()}] = id;
    }
  }

  // A capture of a whole machine names hundreds that did nothing, so only those with data count.
  void FindProcesses() {
    builder_.heap().ExpectSingleBlocks();
    for (const bool takes_any : {false, true}) {
      for (const Frame& frame : survey_.timed) {
        const Type type = frame.header.type;
        const bool is_data =
            type == Type::kSample || type == Type::kAllocation ||
            (frame.header.pid > 0 && type != Type::kMap && type != Type::kMetadata);
        if (is_data || (takes_any && processes_.empty() && type != Type::kMap))
          AddProcess(frame.header.pid);
      }
    }
  }

  void AddProcess(int32_t pid) {
    if (processes_.contains({pid, 0})) return;
    const ProcessId id = processes_[{pid, 0}] = builder_.AddProcess(std::max(pid, 0));
    capture::proto::Process& facts = builder_.processes()[id];
    facts.set_lacks_heap(true);
    const auto found = survey_.lives.find(pid);
    if (found == survey_.lives.end()) return;
    const Survey::Life& life = found->second;
    for (const auto word : absl::StrSplit(
             absl::string_view(life.command.data(), life.command.size()), ' ', absl::SkipEmpty()))
      facts.add_command(std::string(word));
    if (life.start_ns) facts.set_start_ns(builder_.MomentOf(*life.start_ns));
    if (life.end_ns) facts.set_end_ns(std::max<uint64_t>(builder_.MomentOf(*life.end_ns), 1));
    if (const auto parent = processes_.find({life.parent, 0});
        life.start_ns && parent != processes_.end())
      facts.set_parent(IndexOf(parent->second));
  }

  // What Sysprof notes of the machine goes to the first process.
  ProcessId ProcessOf(const layout::Header& header) const {
    auto found = processes_.upper_bound({header.pid, builder_.MomentOf(header.time_ns)});
    if (found != processes_.begin() && std::prev(found)->first.first == header.pid) --found;
    return found != processes_.end() && found->first.first == header.pid ? found->second
                                                                         : ProcessId{1};
  }

  // A value may be older than its counter's definition.
  void DefineCountersEarly() {
    absl::flat_hash_set<std::pair<int32_t, uint32_t>> seen;
    for (const Frame& frame : survey_.timed) {
      std::string_view rest = frame.body;
      if (frame.header.type != Type::kCounterDefinitions || !Take<layout::CounterDefinitions>(rest))
        continue;
      const auto first = Take<layout::Counter>(rest);
      if (first && seen.emplace(frame.header.pid, uint32_t{first->id}).second) AddEvent(frame);
    }
  }

  bool Add(const Frame& frame) {
    builder_.LastUntil(extras_ == nullptr ? builder_.MomentOf(frame.header.time_ns) : 0);
    switch (frame.header.type) {
      case Type::kMap:
        names_.AddMapping(frame, /*displaces=*/true);
        return true;
      case Type::kSample:
        return AddSample(frame);
      case Type::kAllocation:
        return stack_.Read(frame) && AddBlock(frame.header);
      default:
        return AddEvent(frame);
    }
  }

  bool AddEvent(const Frame& frame) {
    const ProcessId process = ProcessOf(frame.header);
    builder_.event_log();  // Lets it flush.
    return events_.Read(
        frame, {process, builder_.ThreadFor(process, 0), builder_.SinceStart(frame.header.time_ns),
                static_cast<uint32_t>(frame.header.pid)});
  }

  bool AddSample(const Frame& frame) {
    const layout::Header& header = frame.header;
    const int index = sample_count_++;
    if (!stack_.Read(frame)) return false;
    const capture::StackId stack =
        names_.StackOf(header.pid, stack_.addresses, /*starts_with_caller=*/false);
    if (extras_ != nullptr) {
      if (!builder_.HasThread(extras_->sample_threads(index))) return false;
      builder_.RestoreSample(
          builder_.CellFor(capture::ThreadId{extras_->sample_threads(index)}, stack),
          header.time_ns, extras_->sample_ns(index));
      return true;
    }
    const CellId cell = builder_.CellFor(builder_.ThreadFor(ProcessOf(header), stack_.tid), stack);
    builder_.event_log().AddSample(cell, capture::proto::Samples::CPU,
                                   builder_.SinceStart(header.time_ns),
                                   dowse::sysprof::kSampleNanoseconds);
    return true;
  }

  // Zero if the extras do not fit.
  CellId CellOfBlock(const layout::Header& header) {
    const capture::StackId stack =
        names_.StackOf(header.pid, stack_.addresses, /*starts_with_caller=*/true);
    if (extras_ == nullptr)
      return builder_.CellFor(builder_.ThreadFor(ProcessOf(header), stack_.tid), stack);
    const uint64_t index = (stack_.block >> kCellShift) - 1;
    if (index >= own_cells_.size()) return {};
    const uint32_t thread = extras_->cells(static_cast<int>(index)).thread();
    return builder_.HasThread(thread)
               ? own_cells_[index] = builder_.CellFor(capture::ThreadId{thread}, stack, heap_)
               : CellId{};
  }

  // Frees of unknown blocks are usual, since recording starts after the program.
  bool AddBlock(const layout::Header& header) {
    const uint64_t time_ns = builder_.MomentOf(header.time_ns);
    capture::proto::Process& facts = builder_.processes()[ProcessOf(header)];
    if (extras_ == nullptr) facts.set_lacks_heap(false);
    if (const auto old = blocks_.extract({header.pid, stack_.block})) {
      const Block& block = old.mapped();
      const uint64_t lifetime_ns = time_ns - block.time_ns;
      HeapChange change{time_ns, block.cell, {.live = {-block.bytes}, .live_blocks = -1}};
      change.counters.temporary.value =
          extras_ == nullptr && lifetime_ns < capture::kTemporaryNanoseconds ? 1 : 0;
      AddChange(change, capture::kFirstLifetimeBucket + std::bit_width(lifetime_ns));
      if (stack_.bytes > 0) ++reused_count_;
    }
    if (stack_.bytes <= 0 || stack_.block == 0) return true;
    const CellId cell = CellOfBlock(header);
    if (cell == CellId{}) return false;
    const auto bytes = static_cast<double>(stack_.bytes);
    blocks_[{header.pid, stack_.block}] = {cell, bytes, time_ns};
    AddChange({time_ns, cell, {{bytes}, {1}, {bytes}, {}, 1}},
              std::bit_width(static_cast<uint64_t>(stack_.bytes)));
    if (extras_ == nullptr) facts.set_heap_samples(facts.heap_samples() + 1);
    return true;
  }

  // An export's blocks are made up, so they have no place in a histogram.
  void AddChange(HeapChange change, uint32_t bucket) {
    if (extras_ == nullptr) change.bucket = bucket;
    change.bucket_blocks = 1;
    builder_.heap().Add(change);
  }

  void RestoreTotals() {
    for (int i = 0; i < extras_->cells_size(); ++i) {
      const extras::Sysprof::Cell& row = extras_->cells(i);
      CellId cell = own_cells_[i];
      if (cell == CellId{} && builder_.HasThread(row.thread())) {
        const capture::ThreadId thread{row.thread()};
        const capture::proto::Process& facts = builder_.processes()[builder_.ProcessOf(thread)];
        cell = builder_.CellFor(
            thread,
            names_.StackOf(facts.pid(),
                           {row.addresses().data(), row.addresses().data() + row.addresses_size()},
                           true),
            heap_);
        builder_.heap().Add({std::min<uint64_t>(facts.start_ns(), kLatestTime), cell});
      }
      if (cell != CellId{}) builder_.heap().AddTotals(cell, Load(row.totals()));
    }
  }

  void DescribeForeignCapture() {
    capture::proto::Start& start = builder_.start();
    start.set_ignores_heap(std::ranges::all_of(processes_, [this](const auto& entry) {
      return builder_.processes()[entry.second].lacks_heap();
    }));
    if (sample_count_ != 0) start.set_cpu_period_ns(dowse::sysprof::kSampleNanoseconds);
    builder_.end().set_unweighed_samples(sample_count_);
    if (!start.ignores_heap())
      builder_.Note(
          "Sysprof's own hooks log calloc(n, size) as size bytes, miss a realloc that stays in "
          "place, and drop records silently when a ring is full.");
    if (reused_count_ != 0)
      builder_.Warn(
          fmt::format("An address was reused without a free {} times, so the capture has lost "
                      "records. Freed blocks may show as live.",
                      reused_count_));
    if (events_.has_shared_ids())
      builder_.Warn(
          "Sysprof gave one id to several counters, as it does on several threads. Each value went "
          "to the counter that was defined last before it.");
  }

  const Survey& survey_;
  const extras::Sysprof* extras_;
  ImportNames& names_;
  CaptureBuilder& builder_;
  dowse::sysprof::EventReader events_{builder_.event_log(),
                                      dowse::sysprof::EventReader::Source::kFile};
  dowse::sysprof::StackFrame stack_;
  std::map<std::pair<int32_t, uint64_t>, ProcessId> processes_;  // By pid and start.
  absl::flat_hash_map<std::pair<int32_t, uint64_t>, Block> blocks_;
  std::vector<CellId> own_cells_;
  capture::HeapId heap_{};
  int sample_count_ = 0;
  uint64_t reused_count_ = 0;
};

}  // namespace

Status Import(std::string_view bytes, Unpacker& unpacker, CaptureBuilder& builder) {
  builder.about().set_format("a Sysprof capture");
  const auto header = Take<layout::FileHeader>(bytes);
  if (!header) return Error("is a Sysprof capture that is cut off in its header");
  if (header->version != 1)
    return Error("is a Sysprof capture of version {}, and dowse knows only version 1",
                 header->version);
  builder.start().set_monotonic_ns(header->start_ns);
  if (absl::Time time; absl::ParseTime(
          absl::RFC3339_sec, std::string(dowse::sysprof::TextOf(header->utc_time)), &time, nullptr))
    builder.start().set_unix_time_ns(absl::ToUnixNanos(time));
  ImportNames names(builder);
  const auto survey = SurveyOf(bytes, unpacker, names, builder);
  DOWSE_TRY(survey.status());
  if (!survey->extras && header->end_ns != 0) builder.LastUntil(builder.MomentOf(header->end_ns));
  FrameReader(*survey, names, builder).Read();
  if (survey->fault.empty()) return {};
  if (builder.processes().size() == 1)
    return Error("is a Sysprof capture that {}, and has no data before that", survey->fault);
  builder.CutShort(survey->fault);
  return {};
}

}  // namespace dowse::formats::sysprof
