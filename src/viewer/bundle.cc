#include "viewer/bundle.h"

#include <zlib.h>

#include <array>
#include <numeric>

#include "analysis/measurement/process_totals.h"
#include "base/progress.h"
#include "base/units.h"
#include "viewer/call_nodes.h"
#include "viewer/charges.h"
#include "viewer/events.h"
#include "viewer/history.h"

namespace dowse::viewer {
namespace {

using analysis::Metric;
using capture::CellId;
using capture::Estimate;
using capture::Model;

std::string Gzip(const std::string& text) {
  constexpr int kWithGzipHeader = MAX_WBITS + 16;
  z_stream stream{};
  deflateInit2(&stream, 3, Z_DEFLATED, kWithGzipHeader, 8, Z_DEFAULT_STRATEGY);
  std::string packed(deflateBound(&stream, text.size()), '\0');
  stream.next_in = reinterpret_cast<Bytef*>(const_cast<char*>(text.data()));
  stream.avail_in = text.size();
  stream.next_out = reinterpret_cast<Bytef*>(packed.data());
  stream.avail_out = packed.size();
  deflate(&stream, Z_FINISH);
  packed.resize(stream.total_out);
  deflateEnd(&stream);
  return packed;
}

class Bundler {
 public:
  Bundler(const analysis::Scope& scope, const analysis::Matching& matching, const Limits& limits)
      : scope_(scope), limits_(limits), nodes_(model_, charges_.heap_sites(), matching) {}

  Bundle Make(const Json& summary) {
    ReportProgress("preparing the page");
    columns_.AddJson("summary", summary);
    WriteMetrics();
    WriteOwners();
    MeasurePeaks();
    WriteCells();
    bundle_.files = nodes_.Write(columns_);
    for (std::string& note : WriteHistory(scope_, numbers_, limits_, columns_))
      bundle_.notes.push_back(std::move(note));
    if (std::string note = WriteEvents(scope_, limits_.events, columns_); !note.empty())
      bundle_.notes.push_back(std::move(note));
    columns_.AddJson("notes", bundle_.notes);
    bundle_.gzip = Gzip(columns_.text());
    return std::move(bundle_);
  }

 private:
  struct Row {
    uint32_t node;
    const capture::Cell* first;
    Charge charge;
    Estimate peak;
    Estimate own_peak;
  };

  // The table, and the names of those that this capture has: first of memory, then of time.
  void WriteMetrics() {
    Json table = Json::object();
    std::vector<Metric> held;
    for (const analysis::MetricInfo& info : analysis::kMetrics) {
      if (!info.is_on_page) continue;
      table[std::string(info.name)] = {{"title", info.page_title},
                                       {"unit", analysis::NameOf(info.unit)},
                                       {"source", analysis::NameOf(info.source)},
                                       {"method", analysis::NameOf(info.method)},
                                       {"counter", analysis::NameOf(info.counter)},
                                       {"hidesZero", info.hides_zero}};
      if (model_.start.import().has_no_unit() ? scope_.Knows(info.metric)
                                              : analysis::Holds(model_, info.metric))
        held.push_back(info.metric);
    }
    Json names = Json::array();
    for (const bool is_time : {false, true}) {
      for (const Metric metric : held) {
        if (analysis::IsTime(metric) == is_time) names.push_back(analysis::NameOf(metric));
      }
    }
    columns_.AddJson("metricTable", table);
    columns_.AddJson("metrics", names);
  }

  void WriteOwners() {
    const auto totals = analysis::TotalsByProcess(scope_);
    Json processes = Json::array({Json::object()});
    for (const capture::ProcessId id : model_.processes.ids()) {
      const capture::proto::Process& facts = model_.processes[id].facts;
      processes.push_back({{"pid", facts.pid()},
                           {"isStub", analysis::IsStub(facts, totals[id])},
                           {"end", facts.end_ns()},
                           {"interval", facts.mean_interval()},
                           {"sampledSince", facts.sampled_since_ns()}});
    }
    Json threads = Json::array();
    for (uint32_t id = 0; id < model_.threads.size(); ++id) {
      const capture::proto::Thread& thread = model_.threads[capture::ThreadId{id}];
      threads.push_back(
          {{"process", thread.process()}, {"tid", thread.tid()}, {"name", thread.name()}});
    }
    Json label_sets = Json::array();
    for (uint32_t id = 0; id < model_.label_sets.size(); ++id) {
      Json& labels = label_sets.emplace_back(Json::array());
      for (const auto& [key, value] : model_.LabelsOf(capture::LabelSetId{id}))
        labels.push_back(fmt::format("{}={}", key, value));
    }
    columns_.AddJson("processes", processes);
    columns_.AddJson("threads", threads);
    columns_.AddJson("labelSets", label_sets);
  }

  // The stored peaks. For any other selection the page finds the highest tick.
  void MeasurePeaks() {
    constexpr uint32_t kMostHeaps = 16;
    Json peaks = Json::array();
    for (uint32_t heap = 0; heap < std::min<size_t>(model_.heaps.size(), kMostHeaps); ++heap) {
      analysis::Selection selection = scope_.selection();
      selection.heap = heap == 0 ? "malloc" : model_.heaps[capture::HeapId{heap}];
      const analysis::Scope scope = analysis::Scope::Of(model_, selection).value();
      const analysis::Measurement peak = analysis::Measure(scope, Metric::kPeak);
      if (peak.is_highest_tick) break;
      const auto totals = analysis::TotalsByProcess(scope);
      for (const CellId id : model_.cells.ids()) {
        const capture::Cell& cell = model_.cells[id];
        if (scope.Has(id))
          peaks_[id] = {peak.cells[id],
                        totals[cell.process].PeaksAtEnd() ? cell.total.live : cell.at_process_peak};
      }
      peaks.push_back({{"time", peak.moment_ns.value_or(0)},
                       {"error", peak.total.Error()},
                       {"byPid", OwnPeaks(scope, totals)}});
    }
    columns_.AddJson("peaks", peaks);
  }

  // Of the programs that a pid has run, the highest counts.
  Json OwnPeaks(const analysis::Scope& scope,
                const Table<capture::ProcessId, analysis::ProcessTotals>& totals) const {
    std::map<int32_t, capture::ProcessId> highest;
    for (const capture::ProcessId id : totals.ids()) {
      capture::ProcessId& known =
          highest.try_emplace(model_.processes[id].facts.pid(), id).first->second;
      if (totals[id].peak().value > totals[known].peak().value) known = id;
    }
    Json peaks = Json::array();
    for (const auto& [pid, id] : highest) {
      const uint64_t end_ns = model_.processes[id].facts.end_ns();
      const uint64_t last_ns = end_ns != 0 ? end_ns : model_.duration_ns;
      peaks.push_back(
          {{"process", IndexOf(id)},
           {"time", totals[id].PeaksAtEnd() ? last_ns : model_.PeakOf(id, scope.heap()).time_ns},
           {"doubt", totals[id].peak_doubt}});
    }
    return peaks;
  }

  // By their largest share of any metric.
  std::vector<CellId> WeightiestFirst() const {
    Table<CellId, double> lock_times(model_.cells.size());
    for (const auto& [key, time] : model_.lock_times) lock_times[key.first] += time.time.value;
    const auto amounts = [&](CellId id) {
      const capture::Cell& cell = model_.cells[id];
      return std::array{
          cell.total.live.value,  cell.total.allocated.value, cell.total.allocations.value,
          peaks_[id].first.value, cell.time.cpu.value,        cell.time.wall.value,
          lock_times[id]};
    };
    std::vector<CellId> cells;
    std::array<double, 7> totals{};
    const analysis::Scope mappings = scope_.ForMappings();
    const analysis::Scope replaced = scope_.ForReplaced();
    for (const CellId id : model_.cells.ids()) {
      if (!scope_.HasButForHeap(id) && !mappings.Has(id) && !replaced.Has(id)) continue;
      cells.push_back(id);
      std::ranges::transform(totals, amounts(id), totals.begin(), std::plus());
    }
    if (cells.size() <= limits_.stacks && model_.stacks.size() <= limits_.nodes) return cells;
    Table<CellId, double> weights(model_.cells.size());
    for (const CellId id : cells) {
      for (size_t i = 0; i < totals.size(); ++i)
        weights[id] = std::max(weights[id], amounts(id)[i] / std::max(totals[i], 1.0));
    }
    std::ranges::stable_sort(cells, std::greater(), [&](CellId id) { return weights[id]; });
    return cells;
  }

  void WriteCells() {
    const std::vector<CellId> cells = WeightiestFirst();
    absl::flat_hash_map<
        std::tuple<uint32_t, Charge, capture::ThreadId, capture::HeapId, capture::LabelSetId>,
        uint32_t>
        joined;
    std::vector<Row> rows;
    size_t pruned = 0;
    for (const CellId id : cells) {
      const capture::Cell& cell = model_.cells[id];
      const bool is_whole = rows.size() < limits_.stacks && nodes_.size() < limits_.nodes;
      const uint32_t node = is_whole ? nodes_.Whole(cell.stack)
                                     : nodes_.Pruned(cell.stack, charges_.OutermostSiteOf(id));
      const Charge charge = charges_.Of(id, nodes_);
      uint32_t number = rows.size();
      if (!is_whole)
        number = joined.try_emplace({node, charge, cell.thread, cell.heap, cell.labels}, number)
                     .first->second;
      if (number == rows.size()) rows.push_back({node, &cell, charge});
      rows[number].peak += peaks_[id].first;
      rows[number].own_peak += peaks_[id].second;
      numbers_.of[id] = number + 1;
      pruned += is_whole ? 0 : 1;
    }
    numbers_.count = rows.size();
    if (pruned != 0)
      bundle_.notes.push_back(fmt::format(
          "The callers of the smallest {} of {} are pruned. Totals and sites are still whole.",
          FormatCount(static_cast<double>(pruned)), Counted(cells.size(), "stack", "stacks")));
    columns_.AddJson("cells.length", rows.size());
    columns_.Add("cells.node", rows, &Row::node);
    for (const auto& [name, member] : Charge::kColumns)
      columns_.Add(fmt::format("cells.{}", name), rows,
                   [member = member](const Row& row) { return row.charge.*member; });
    columns_.AddJson("waitKinds", charges_.kinds());
    columns_.Add("cells.thread", rows, [](const Row& row) { return IndexOf(row.first->thread); });
    columns_.Add("cells.heap", rows, [](const Row& row) { return IndexOf(row.first->heap); });
    columns_.Add("cells.labels", rows, [](const Row& row) { return IndexOf(row.first->labels); });
    columns_.Add("cells.peak", rows, [](const Row& row) { return row.peak.value; });
    columns_.Add("cells.peakVariance", rows,
                 [](const Row& row) { return std::round(row.peak.variance); });
    columns_.Add("cells.ownPeakExcess", rows,
                 [](const Row& row) { return row.own_peak.value - row.peak.value; });
    columns_.Add("cells.ownPeakVariance", rows,
                 [](const Row& row) { return std::round(row.own_peak.variance); });
    columns_.Add("cells.blockWeight", rows, [](const Row& row) {
      const Estimate& blocks = row.first->total.allocations;
      return blocks.value > 0 ? blocks.variance / blocks.value : 0;
    });
  }

  const analysis::Scope& scope_;
  const Model& model_ = scope_.model();
  const Limits& limits_;
  Charges charges_{scope_};
  CallNodes nodes_;
  Table<CellId, std::pair<Estimate, Estimate>> peaks_{
      model_.cells.size()};  // Joint, and its process's.
  CellNumbers numbers_{Table<CellId, uint32_t>(model_.cells.size())};
  Columns columns_;
  Bundle bundle_;
};

}  // namespace

Bundle MakeBundle(const analysis::Scope& scope, const analysis::Matching& matching,
                  const Json& summary, const Limits& limits) {
  return Bundler(scope, matching, limits).Make(summary);
}

}  // namespace dowse::viewer
