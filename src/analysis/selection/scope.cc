#include "analysis/selection/scope.h"

#include <algorithm>
#include <map>
#include <utility>

#include "analysis/selection/pattern.h"

namespace dowse::analysis {
namespace {

using capture::Model;
using capture::ProcessId;

Result<std::vector<bool>> ChooseProcesses(const Model& model, const std::vector<int32_t>& pids) {
  std::vector<bool> chosen(model.processes.size(), pids.empty());
  for (const int32_t pid : pids) {
    bool is_found = false;
    for (const ProcessId id : model.processes.ids()) {
      if (model.processes[id].facts.pid() == pid) chosen[IndexOf(id)] = is_found = true;
    }
    if (!is_found)
      return Error("the capture has no process {}; `report --by process` lists them", pid);
  }
  return chosen;
}

Result<std::vector<bool>> ChooseThreads(const Model& model, const std::vector<std::string>& names) {
  constexpr size_t kKernelNameBytes = 15;
  std::vector<bool> chosen(model.threads.size(), names.empty());
  for (const std::string& name : names) {
    bool is_found = false;
    for (const capture::ThreadId id : model.threads.ids()) {
      const capture::proto::Thread& thread = model.threads[id];
      if (thread.name() == name.substr(0, kKernelNameBytes) ||
          std::to_string(thread.tid()) == name) {
        chosen[IndexOf(id)] = is_found = true;
      }
    }
    if (!is_found)
      return Error("the capture has no thread '{}'; `report --by thread` lists them", name);
  }
  return chosen;
}

Result<std::vector<bool>> ChooseStacks(const Model& model, const std::string& focus) {
  std::vector<bool> chosen(model.stacks.size(), focus.empty());
  if (focus.empty()) return chosen;
  const auto pattern = CompilePattern("--focus", focus);
  DOWSE_TRY(pattern.status());
  std::vector<bool> matches(model.frames.size());
  for (const capture::FrameId id : model.frames.ids()) {
    const capture::Frame& frame = model.frames[id];
    const auto has_name = [&](const capture::Location* location) {
      return RE2::PartialMatch(model.NameOf(frame, location), **pattern);
    };
    matches[IndexOf(id)] = frame.location_count == 0
                               ? has_name(nullptr)
                               : std::ranges::any_of(model.LocationsOf(frame),
                                                     [&](const auto& at) { return has_name(&at); });
  }
  for (const capture::StackId id : model.stacks.ids()) {
    chosen[IndexOf(id)] =
        matches[IndexOf(model.stacks[id].frame)] || chosen[IndexOf(model.stacks[id].caller)];
  }
  if (std::ranges::count(matches, true) == 0)
    return Error("no function in the capture matches --focus '{}'", focus);
  return chosen;
}

Result<std::vector<bool>> ChooseLabelSets(const Model& model,
                                          const std::vector<std::string>& wanted) {
  std::vector<bool> chosen(model.label_sets.size(), wanted.empty());
  if (wanted.empty()) return chosen;
  for (const capture::LabelSetId id : model.label_sets.ids()) {
    const auto labels = model.LabelsOf(id);
    chosen[IndexOf(id)] = std::ranges::all_of(wanted, [&](const std::string& text) {
      return std::ranges::any_of(
          labels, [&](const auto& label) { return text == label.first + "=" + label.second; });
    });
  }
  if (std::ranges::count(chosen, true) == 0)
    return Error("the capture has nothing with that label; `report --by label` lists them");
  return chosen;
}

Result<capture::HeapId> ChooseHeap(const Model& model, const std::string& name) {
  std::string names = "malloc";
  if (name == names) return capture::HeapId::kMalloc;
  for (const capture::HeapId id : model.heaps.ids()) {
    if (model.heaps[id] == name) return id;
    names += ", " + model.heaps[id];
  }
  return Error("the capture has no heap '{}', only {}", name, names);
}

}  // namespace

bool HasAgent(const capture::proto::Process& facts) {
  namespace proto = capture::proto;
  const proto::Obstacle obstacle = facts.obstacle();
  return obstacle == proto::OBSTACLE_NONE || obstacle == proto::OBSTACLE_OWN_MALLOC ||
         obstacle == proto::OBSTACLE_GO || obstacle == proto::OBSTACLE_BUILT_IN_ALLOCATOR;
}

Result<Scope> Scope::Of(const Model& model, Selection selection) {
  auto processes = ChooseProcesses(model, selection.pids);
  const auto threads = ChooseThreads(model, selection.threads);
  const auto stacks = ChooseStacks(model, selection.focus);
  const auto labels = ChooseLabelSets(model, selection.labels);
  const auto heap = ChooseHeap(model, selection.heap);
  for (const Status& status :
       {processes.status(), threads.status(), stacks.status(), labels.status(), heap.status()})
    DOWSE_TRY(status);

  Scope scope;
  scope.model_ = &model;
  scope.selection_ = std::move(selection);
  scope.processes_ = *std::move(processes);
  scope.threads_ = *threads;
  scope.heap_ = *heap;
  const std::string& heap_name = scope.selection_.heap;
  const bool is_pool =
      std::ranges::count(model.start.pools(), heap_name, &capture::proto::Pool::name) != 0;
  scope.is_released_in_bulk_ = IsReleasedInBulk(model, heap_name);
  scope.cells_.resize(model.cells.size());
  scope.visible_.resize(model.processes.size());
  for (const ProcessId id : model.processes.ids()) {
    const capture::proto::Process& facts = model.processes[id].facts;
    scope.visible_[IndexOf(id)] =
        *heap == capture::HeapId::kMalloc
            ? SeesMalloc(model.start, facts)
            : !model.start.ignores_heap() && !facts.lacks_heap() && HasAgent(facts);
    if (const auto* pool = PoolIn(facts, heap_name); is_pool)
      scope.visible_[IndexOf(id)] = pool != nullptr && pool->is_hooked();
  }
  for (const capture::CellId id : model.cells.ids()) {
    const capture::Cell& cell = model.cells[id];
    // An executable's own malloc may be only a wrapper, which passes every call on.
    if (model.processes[cell.process].facts.obstacle() == capture::proto::OBSTACLE_OWN_MALLOC &&
        cell.heap == *heap && cell.total.allocations.value > 0) {
      scope.visible_[IndexOf(cell.process)] = true;
    }
    scope.cells_[IndexOf(id)] = scope.Has(cell.process) && (*threads)[IndexOf(cell.thread)] &&
                                (*stacks)[IndexOf(cell.stack)] && (*labels)[IndexOf(cell.labels)];
  }
  return scope;
}

bool SeesMalloc(const capture::proto::Start& start, const capture::proto::Process& facts) {
  return !start.ignores_heap() && !start.ignores_malloc() && !facts.lacks_heap() &&
         facts.obstacle() == capture::proto::OBSTACLE_NONE;
}

const capture::proto::PatchedAllocator* PoolIn(const capture::proto::Process& facts,
                                               const std::string& name) {
  for (const capture::proto::PatchedAllocator& allocator : facts.allocators()) {
    if (allocator.kind() == capture::proto::PatchedAllocator::KIND_POOL && allocator.name() == name)
      return &allocator;
  }
  return nullptr;
}

bool IsReleasedInBulk(const Model& model, const std::string& heap) {
  const auto pool = std::ranges::find(model.start.pools(), heap, &capture::proto::Pool::name);
  if (pool == model.start.pools().end()) return false;
  for (const ProcessId id : model.processes.ids()) {
    const auto* in_process = PoolIn(model.processes[id].facts, heap);
    if (in_process != nullptr && in_process->reuses_blocks()) return true;
  }
  return !pool->has_free();
}

bool NeedsFrees(Metric metric) {
  return InfoOf(metric).source == MetricInfo::Source::kHeap && metric != Metric::kAllocated &&
         metric != Metric::kAllocations;
}

Metric DefaultMetric(const Model& model, const std::string& heap) {
  return IsReleasedInBulk(model, heap) ? Metric::kAllocated : DefaultMetric(model);
}

bool Scope::Has(const capture::Event& event) const {
  const bool is_mark = model_->topics[event.topic].kind() == capture::proto::Topic::MARK;
  const uint64_t start_ns = std::max<int64_t>(event.time_ns, 0);
  const double end_ns =
      static_cast<double>(event.time_ns) + (is_mark ? static_cast<double>(event.value) : 0);
  const uint64_t from_ns = selection_.from_ns.value_or(0);
  return Has(event.thread) && (start_ns >= from_ns || end_ns >= static_cast<double>(from_ns)) &&
         start_ns <= selection_.to_ns.value_or(UINT64_MAX);
}

bool Scope::IsVisible() const {
  for (const ProcessId id : model_->processes.ids()) {
    if (Has(id) && IsVisible(id)) return true;
  }
  return false;
}

bool Scope::Knows(Metric metric) const {
  if (IsTime(metric) && heap_ != capture::HeapId::kMalloc) return false;
  for (const ProcessId id : model_->processes.ids()) {
    if (Has(id) && Knows(metric, id)) return true;
  }
  return false;
}

bool Scope::Knows(Metric metric, ProcessId process) const {
  // Numbers without a unit are whatever the user says, but only one thing at a time.
  if (model_->start.import().has_no_unit()) return metric == selection_.metric;
  if (is_released_in_bulk_ && NeedsFrees(metric)) return false;
  return Holds(*model_, metric) && (InfoOf(metric).source != MetricInfo::Source::kHeap
                                        ? HasAgent(model_->processes[process].facts)
                                        : IsVisible(process));
}

bool Scope::IsExact() const {
  for (const ProcessId id : model_->processes.ids()) {
    const capture::proto::Process& facts = model_->processes[id].facts;
    if (Has(id) && (facts.mean_interval() != 0 || facts.dropped_records() != 0 ||
                    facts.interruption() != capture::proto::INTERRUPTION_NONE)) {
      return false;
    }
  }
  return IsVisible() && !model_->start.import().has_no_unit();
}

Scope Scope::ForHeap(capture::HeapId heap) const {
  Scope scope = *this;
  scope.heap_ = heap;
  scope.memo_ = std::make_shared<Memo>();
  return scope;
}

const Table<capture::CellId, capture::Counters>& Scope::SumOfTicks(uint64_t from_ns,
                                                                   uint64_t to_ns) const {
  if (memo_->span == std::pair(from_ns, to_ns)) return memo_->sums;
  memo_->sums = Table<capture::CellId, capture::Counters>(model_->cells.size());
  const auto add = [&](const capture::Tick& tick, auto changes) {
    if (tick.time_ns < from_ns) return;
    for (const capture::Change& change : changes) memo_->sums[change.cell] += change.counters;
  };
  model_->ForEachTick(add, to_ns);
  memo_->span = {from_ns, to_ns};
  return memo_->sums;
}

const std::vector<TimePoint>& Scope::Timeline() const {
  if (!memo_->timeline) memo_->timeline = MakeTimeline();
  return *memo_->timeline;
}

std::vector<TimePoint> Scope::MakeTimeline() const {
  std::vector<TimePoint> points;
  if (selection_.IsWhole() && heap_ == capture::HeapId::kMalloc) {
    for (const capture::Tick& tick : model_->ticks)
      points.push_back({tick.time_ns, tick.live_bytes, tick.most_live_bytes});
    return points;
  }
  std::multimap<uint64_t, ProcessId> endings;
  for (const ProcessId id : model_->processes.ids()) {
    if (const uint64_t end_ns = model_->processes[id].facts.end_ns(); end_ns != 0)
      endings.emplace(end_ns, id);
  }
  Table<ProcessId, double> by_process(model_->processes.size());
  double live = 0;
  model_->ForEachTick([&](const capture::Tick& tick, auto changes) {
    for (const capture::Change& change : changes) {
      if (!Has(change.cell)) continue;
      by_process[model_->cells[change.cell].process] += change.counters.live.value;
      live += change.counters.live.value;
    }
    for (; !endings.empty() && endings.begin()->first < tick.time_ns;
         endings.erase(endings.begin())) {
      live -= by_process[endings.begin()->second];
    }
    points.push_back({tick.time_ns, live, live});
  });
  return points;
}

std::array<int64_t, capture::kBucketCount> Scope::Histograms() const {
  std::array<int64_t, capture::kBucketCount> blocks{};
  model_->ForEachTick([&](const capture::Tick& tick, auto changes) {
    for (const capture::Change& change : changes) {
      if (!Has(tick) || !Has(change.cell)) continue;
      for (const capture::BucketChange& bucket : change.buckets)
        __builtin_add_overflow(blocks[bucket.bucket], bucket.blocks, &blocks[bucket.bucket]);
    }
  });
  return blocks;
}

}  // namespace dowse::analysis
