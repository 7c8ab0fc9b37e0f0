#include "snapshot/snapshot.h"

#include <chrono>

#include "attach/target.h"
#include "base/progress.h"
#include "base/units.h"
#include "inspect/residency.h"
#include "snapshot/holders/ownership.h"
#include "snapshot/image/core_image.h"
#include "snapshot/image/forked_copy.h"
#include "snapshot/image/process_image.h"
#include "snapshot/types/typed_walk.h"

namespace dowse::snapshot {
namespace {

void Describe(const Heap& heap, capture::proto::Snapshot& facts) {
  for (const std::string& name : heap.allocators) facts.add_allocators(name);
  facts.set_other_allocator(heap.other_allocator);
  for (const Arena& arena : heap.arenas) {
    capture::proto::Snapshot::Arena& row = *facts.add_arenas();
    row.set_name(arena.name);
    row.set_in_use(arena.in_use);
    row.set_cached(arena.cached);
    row.set_free(arena.free);
    row.set_returnable(arena.returnable);
    row.mutable_free_by_size()->Add(arena.free_by_size.begin(), arena.free_by_size.end());
  }
}

void MeasureResident(pid_t pid, const Heap& heap, capture::proto::Survey& survey) {
  using inspect::Purpose;
  inspect::KnownMemory known;
  for (const Range& range : heap.territory) {
    const Range pages{range.start / kPageBytes * kPageBytes, RoundUp(range.end, kPageBytes)};
    if (range.size() < kPageBytes) continue;
    if (known.pieces.empty() || known.pieces.back().end < pages.start)
      known.pieces.push_back({pages, Purpose::kAllocator});
    known.pieces.back().end = std::max(known.pieces.back().end, pages.end);
  }
  const inspect::Target target(process::LiveThreadOf(pid));
  inspect::Residency residency = inspect::ResidencyOf(target, inspect::ReadLayout(target, known));
  survey.set_allocator(residency.by_purpose[Purpose::kAllocator]);
  survey.set_stacks(residency.by_purpose[Purpose::kStack]);
  survey.set_files(residency.by_purpose[Purpose::kFile]);
  survey.set_static_data(residency.by_purpose[Purpose::kStaticData]);
  survey.set_dowse(residency.by_purpose[Purpose::kDowse]);
  survey.set_rest(residency.by_purpose[Purpose::kUnknown]);
  survey.set_shared(residency.shared);
}

Snapshot Analyse(const Image& image, const Modules& modules, Heap& heap, const Options& options) {
  Snapshot snapshot{
      .pid = image.pid, .command = image.command, .flaws = image.flaws, .remarks = image.remarks};
  for (const Thread& thread : image.threads) snapshot.thread_names[thread.tid] = thread.name;
  snapshot.flaws.insert(snapshot.flaws.end(), heap.flaws.begin(), heap.flaws.end());
  Describe(heap, snapshot.facts);
  if (heap.blocks.empty()) return snapshot;
  Graph graph = BuildGraph(image, modules, heap);
  snapshot.facts.set_untouched_bytes(graph.untouched_bytes);
  if (graph.unread_bytes != 0 && image.flaws.empty())
    snapshot.flaws.push_back(fmt::format("Up to {} of its memory could not be read.",
                                         FormatBytes(static_cast<double>(graph.unread_bytes))));
  ReportProgress("following types");
  CarryTypes(image, graph);
  ReportProgress("finding holders");
  ChooseEdges(image, /*is_whole=*/snapshot.flaws.empty(), graph);
  snapshot.holders = FindHolders(graph, options.probes);
  return snapshot;
}

class ProcessReader {
 public:
  ProcessReader(pid_t pid, const Options& options) : pid_(pid), options_(options) {}

  Result<Snapshot> Read() {
    for (tries_left_ = kMostTries; !snapshot_; --tries_left_) {
      regions_ = process::MeasureRegions(process::LiveThreadOf(pid_));
      DOWSE_TRY(options_.stops ? ReadStopped() : ReadCopy());
    }
    return *std::move(snapshot_);
  }

 private:
  static constexpr int kMostTries = 3;

  Status ReadStopped() {
    const auto start = std::chrono::steady_clock::now();
    DOWSE_TRY(inspect::WhileFrozen(pid_, inspect::Transfers::kSpare, [this](auto threads) {
      ReadImage(ProcessImage(pid_, 0, regions_, threads));
      const bool has_run =
          std::ranges::any_of(threads, [this](const auto& thread) { return thread.HasRun(pid_); });
      if (snapshot_ && has_run)
        snapshot_->flaws.emplace_back(
            "A thread ran meanwhile, since a stop would have cut its write short.");
      return Status();
    }));
    if (snapshot_)
      snapshot_->facts.set_pause_ns(
          std::chrono::nanoseconds(std::chrono::steady_clock::now() - start).count());
    return {};
  }

  Status ReadCopy() {
    const Result<bool> is_reaped = WithForkedCopy(pid_, regions_, [this](const ForkedCopy& copy) {
      ReadImage(ProcessImage(pid_, copy.pid, regions_, copy.threads));
      if (snapshot_) snapshot_->facts.set_pause_ns(copy.pause_ns);
      return Status();
    });
    if (snapshot_ && !is_reaped.value_or(true))
      snapshot_->remarks.emplace_back(
          "No thread was free to reap the copy. It stays as a zombie, which takes no memory.");
    return is_reaped.status();
  }

  // A heap that was caught in the middle of a change is sound a moment later.
  void ReadImage(const Image& image) {
    ReportProgress("walking the allocator");
    const Modules modules(image, options_.debug_search);
    Heap heap = ReadHeap(image, modules);
    if (!heap.flaws.empty() && tries_left_ > 1) return;
    capture::proto::Survey resident;
    MeasureResident(pid_, heap, resident);
    snapshot_ = Analyse(image, modules, heap, options_);
    *snapshot_->facts.mutable_resident() = resident;
  }

  pid_t pid_;
  const Options& options_;
  int tries_left_ = 0;
  std::vector<process::MeasuredRegion> regions_;
  std::optional<Snapshot> snapshot_;
};

// For a process that has none of the allocators that can be read. It is not disturbed.
std::optional<Snapshot> OnlyResident(pid_t pid, const Options& options) {
  const ProcessImage image(pid, 0, process::MeasureRegions(process::LiveThreadOf(pid)), {});
  const Modules modules(image, options.debug_search);
  if (HasKnownAllocator(image, modules)) return std::nullopt;
  Heap heap{.other_allocator = ReadHeap(image, modules).other_allocator};
  Snapshot snapshot = Analyse(image, modules, heap, options);
  MeasureResident(pid, heap, *snapshot.facts.mutable_resident());
  return snapshot;
}

}  // namespace

Result<Snapshot> OfProcess(pid_t pid, const Options& options) {
  if (auto snapshot = OnlyResident(pid, options)) return *std::move(snapshot);
  return ProcessReader(pid, options).Read();
}

Result<Snapshot> OfCore(UniqueFd file, const Options& options) {
  const auto image = CoreImage::Open(std::move(file));
  DOWSE_TRY(image.status());
  ReportProgress("walking the allocator");
  const Modules modules(**image, options.debug_search);
  Heap heap = ReadHeap(**image, modules);
  return Analyse(**image, modules, heap, options);
}

}  // namespace dowse::snapshot
