#include "fleet/pull.h"

#include <absl/container/flat_hash_map.h>
#include <absl/strings/str_join.h>

#include <algorithm>
#include <map>
#include <set>
#include <span>

#include "base/progress.h"
#include "base/units.h"
#include "fleet/dump_history.h"
#include "fleet/stack_text.h"

namespace dowse::fleet {
namespace {

constexpr size_t kFewestDumpsForGrowth = 8;
constexpr size_t kMostIdsInQuery = 3000;
constexpr uint64_t kLookBackMs = 86'400'000;
constexpr uint64_t kLeastPatienceMs = 60'000;

// By cohort and stack.
using Sums = absl::flat_hash_map<std::pair<uint32_t, uint64_t>, Amounts>;

class Puller {
 public:
  Puller(const ClickHouse& server, const Wanted& wanted) : server_(server), wanted_(wanted) {}

  Result<formats::Imported> Run() {
    DOWSE_TRY(ListDumps());
    if (hosts_.empty()) return NothingFound();
    // The table may be missing, or closed to this account.
    const auto any = server_.Select(fmt::format("SELECT batch FROM dowse_replacements {} LIMIT 1",
                                                Where(wanted_.since_ms, wanted_.until_ms)));
    has_replacements_ = any.ok() && !any->empty();
    std::vector<Instance> instances;
    for (auto& [id, instance] : instances_) instances.push_back(std::move(instance));
    const DumpHistory history(std::move(instances), wanted_.since_ms, wanted_.until_ms);
    Describe(history);
    for (const Cohort& cohort : history.cohorts()) AddProcess(cohort, history);
    for (size_t moment = 0; moment < history.moments().size(); ++moment) {
      ReportProgress("merging the hosts", moment, history.moments().size());
      const auto sums = SumsOf(history.At(moment));
      DOWSE_TRY(sums.status());
      DOWSE_TRY(FetchStacks(*sums));
      EnterMoment(*sums, TimeOf(moment, history));
    }
    return builder_.Finish();
  }

 private:
  static uint64_t TimeOf(size_t moment, const DumpHistory& history) {
    const std::vector<uint64_t>& moments = history.moments();
    return (moments[std::min(moment, moments.size() - 1)] - moments[0]) * 1'000'000;
  }

  std::string Where(uint64_t from_ms, uint64_t to_ms) const {
    return fmt::format("WHERE service = {} AND time >= toDateTime({}) AND time <= toDateTime({})",
                       ClickHouse::Literal(wanted_.service), from_ms / 1000, to_ms / 1000);
  }

  // Of the dumps before the span, only each process's last is needed.
  Status ListDumps() {
    std::string filter = fmt::format(" AND time_ms <= {}", wanted_.until_ms);
    const auto literal = [](std::string* out, const std::string& text) {
      *out += ClickHouse::Literal(text);
    };
    if (!wanted_.hosts.empty())
      filter += fmt::format(" AND has([{}], host)", absl::StrJoin(wanted_.hosts, ",", literal));
    for (const std::string& label : wanted_.labels)
      filter += fmt::format(" AND has(labels, {})", ClickHouse::Literal(label));
    const uint64_t step_ms =
        (wanted_.until_ms - wanted_.since_ms) / (100 * DumpHistory::kMostSteps) + 1;
    const auto rows = server_.Select(fmt::format(
        "SELECT instance, max(time_ms) AS at_ms, argMax(batch, number) AS chosen, "
        "min(time_ms) AS first_ms, argMin(batch, number) AS first_batch, "
        "min(start_ms) AS since_ms, min(number) AS first_number, any(host) AS its_host, "
        "any(pid) AS its_pid, "
        "max(has_ended) AS ended, min(has_heap) AS heap, max(period_ms) AS period, "
        "max(mean_interval) AS widest, max(cpu_period_ns) AS cpu, "
        "max(dropped_records + was_interrupted) AS dropped FROM dowse_dumps {}{} "
        "GROUP BY instance, if(time_ms < {}, 0, intDiv(time_ms, {})) ORDER BY at_ms, ended",
        Where(wanted_.since_ms - std::min(wanted_.since_ms, kLookBackMs), wanted_.until_ms), filter,
        wanted_.since_ms, step_ms > 1000 ? step_ms : 1));
    DOWSE_TRY(rows.status());
    for (const Row& row : *rows) Note(row);
    return {};
  }

  void Note(const Row& row) {
    const auto number = [&](const char* key) { return ClickHouse::NumberIn(row.at(key)); };
    const uint64_t time_ms = number("at_ms");
    const uint64_t patience_ms =
        number("ended") != 0 ? 0 : std::max(3 * number("period"), kLeastPatienceMs);
    Instance& instance = instances_[number("instance")];
    if (instance.dumps.empty()) {
      instance = {{row.at("its_host"), row.at("its_pid")}, number("since_ms")};
      if (time_ms >= wanted_.since_ms && number("first_number") > 1)
        MakeUpForLostDumps(instance, {number("first_ms"), number("first_batch")});
    }
    instance.period_ms = number("period");
    instance.dumps.push_back({time_ms, number("chosen")});
    instance.fresh_until_ms = time_ms + patience_ms;
    instance.has_ended = number("ended") != 0;
    if (time_ms < wanted_.since_ms) return;
    hosts_.insert(row.at("its_host").get<std::string>());
    widest_interval_ = std::max(widest_interval_, number("widest"));
    builder_.start().set_cpu_period_ns(std::max(builder_.start().cpu_period_ns(), number("cpu")));
    has_heap_ |= number("heap") != 0;
    lacks_some_heap_ |= number("heap") == 0;
    if (number("dropped") != 0)
      builder_.Warn(
          "Some processes lost records. Totals are too low, and freed blocks may show as live.");
  }

  void MakeUpForLostDumps(Instance& instance, const StoredDump& first) {
    if (instance.start_ms >= wanted_.since_ms)
      return builder_.Note(
          "The first dumps of some processes are missing, so their heap shows as empty until "
          "then.");
    instance.start_ms = first.time_ms;
    instance.dumps.push_back(first);
    instance.starts_from_first_dump = true;
    builder_.Warn(
        "The earlier dumps of some processes are missing. What those allocated, and their CPU "
        "time, count only from their first dump in this span.");
  }

  Status NothingFound() const {
    const auto rows = server_.Select(
        "SELECT service, toString(max(time), 'UTC') AS latest FROM dowse_dumps GROUP BY service "
        "ORDER BY service LIMIT 20");
    DOWSE_TRY(rows.status());
    const bool has_filter = !wanted_.hosts.empty() || !wanted_.labels.empty();
    return Error("no dump of '{}' matches {}in that time; the server has: {}", wanted_.service,
                 has_filter ? "that --host or --label " : "",
                 absl::StrJoin(*rows, ", ", [](std::string* out, const Row& row) {
                   *out += fmt::format("{} (until {} UTC)", row.at("service").get<std::string>(),
                                       row.at("latest").get<std::string>());
                 }));
  }

  Status AddUp(const std::vector<StoredDump>& dumps, Sums& sums) const {
    return AddUp(
        dumps, "dowse_samples", [](auto& amounts, auto visit) { ForEachColumn(amounts, visit); },
        sums);
  }

  template <typename ForEach>
  Status AddUp(std::vector<StoredDump> dumps, const char* table, ForEach for_each_column,
               Sums& sums) const {
    std::string columns;
    const Amounts none;
    for_each_column(none, [&](const char* name, double /*value*/) {
      columns += fmt::format(", sum({0}) AS all_{0}", name);
    });
    std::ranges::sort(dumps, {}, &StoredDump::time_ms);
    for (size_t first = 0; first < dumps.size(); first += kMostIdsInQuery) {
      const auto some =
          std::span(dumps).subspan(first, std::min(dumps.size() - first, kMostIdsInQuery));
      const auto list = [&](auto field) {
        return absl::StrJoin(some, ",", [=](std::string* out, const StoredDump& dump) {
          *out += std::to_string(dump.*field);
        });
      };
      const auto rows = server_.Select(fmt::format(
          "SELECT transform(batch, [{0}], [{1}], 0) AS cohort, stack{2} FROM {4} {3} AND "
          "batch IN ({0}) GROUP BY cohort, stack",
          list(&StoredDump::batch), list(&StoredDump::cohort), columns,
          Where(some.front().time_ms, some.back().time_ms), table));
      DOWSE_TRY(rows.status());
      for (const Row& row : *rows)
        for_each_column(
            sums[{row.at("cohort").get<uint32_t>(), ClickHouse::NumberIn(row.at("stack"))}],
            [&](const char* name, double& value) {
              value += std::clamp(row.at(fmt::format("all_{}", name)).get<double>(), 0.0, 1e30);
            });
    }
    return {};
  }

  // Each process gives its latest dump. One that has gone keeps what it allocated, but holds
  // nothing.
  Result<Sums> SumsOf(const DumpHistory::Dumps& dumps) {
    DOWSE_TRY(AddUp(dumps.gone, settled_));
    Sums before_span;
    DOWSE_TRY(AddUp(dumps.baselines, before_span));
    for (const auto& [key, amounts] : before_span) settled_[key] += -amounts;
    for (auto& [key, amounts] : settled_) amounts.ForgetLive();
    Sums sums = settled_;
    DOWSE_TRY(AddUp(dumps.present, sums));
    const auto replaced = [](auto& amounts, auto visit) { ForEachReplacedColumn(amounts, visit); };
    if (has_replacements_) DOWSE_TRY(AddUp(dumps.present, "dowse_replacements", replaced, sums));
    return sums;
  }

  void Describe(const DumpHistory& history) {
    capture::proto::Import& about = builder_.about();
    about.set_format("ClickHouse");
    about.set_lacks_temporary(true);
    capture::proto::Start& start = builder_.start();
    start.add_command(wanted_.service);
    start.set_unix_time_ns(history.moments()[0] * 1'000'000);
    start.set_ignores_heap(!has_heap_);
    start.set_interval(widest_interval_);
    if (has_heap_ && lacks_some_heap_)
      builder_.Warn("The heap of some processes could not be seen.");
    builder_.Note(fmt::format(
        "This is the sum over {}, at {} moments. The peak is the highest of those. What a process "
        "held before its recording began is not counted.",
        Counted(hosts_.size(), "host", "hosts"), history.moments().size()));
    if (history.cohorts().size() > 1)
      builder_.Note(
          "Processes that came and went at about the same time are summed as one. One that has "
          "ended, fallen silent or been recorded anew holds nothing afterwards.");
    if (has_heap_ && history.LongestSeries() < kFewestDumpsForGrowth)
      builder_.Note(fmt::format(
          "Each process has under {} dumps at those moments, perhaps too few to show growth.",
          kFewestDumpsForGrowth));
  }

  void AddProcess(const Cohort& cohort, const DumpHistory& history) {
    const auto& [host, pid] = cohort.members[0]->host_and_pid;
    const bool is_one = cohort.members.size() == 1;
    const capture::ProcessId id = builder_.AddProcess(is_one ? pid : 0);
    threads_.push_back(builder_.ThreadFor(id, 0));
    capture::proto::Process& facts = builder_.processes()[id];
    const std::vector<std::string> words =
        is_one ? std::vector<std::string>{wanted_.service, "on", host}
               : std::vector<std::string>{wanted_.service, "in",
                                          std::to_string(cohort.members.size()), "processes"};
    facts.mutable_command()->Add(words.begin(), words.end());
    facts.set_mean_interval(widest_interval_);
    facts.set_start_ns(TimeOf(cohort.all_came, history));
    const bool was_outlived = cohort.all_went < history.moments().size();
    facts.set_summary(was_outlived ? capture::proto::SUMMARY_OUTLIVED
                                   : capture::proto::SUMMARY_LAST);
    if (!was_outlived && !std::ranges::all_of(cohort.members, &Instance::has_ended))
      return facts.set_ending(capture::proto::ENDING_RUNNING);
    facts.set_exit_ns(TimeOf(cohort.first_went, history));
    facts.set_end_ns(TimeOf(cohort.all_went, history));
  }

  Status FetchStacks(const Sums& sums) {
    std::vector<uint64_t> unknown;
    for (const auto& [key, amounts] : sums) {
      if (stacks_.try_emplace(key.second).second) unknown.push_back(key.second);
    }
    size_t found = 0;
    for (size_t first = 0; first < unknown.size(); first += kMostIdsInQuery) {
      const auto rows = server_.Select(fmt::format(
          "SELECT stack, any(frames) AS text FROM dowse_stacks WHERE stack IN ({}) GROUP BY stack",
          absl::StrJoin(
              std::span(unknown).subspan(first, std::min(unknown.size() - first, kMostIdsInQuery)),
              ",")));
      DOWSE_TRY(rows.status());
      found += rows->size();
      for (const Row& row : *rows)
        stacks_[ClickHouse::NumberIn(row.at("stack"))] =
            StackFrom(row.at("text").get<std::string>(), builder_);
    }
    if (found < unknown.size())
      builder_.Warn("Some stacks are missing from dowse_stacks, and show as [no stack].");
    return {};
  }

  void EnterMoment(const Sums& sums, uint64_t time_ns) {
    if (time_ns == 0) {
      // What was allocated before the span is left out, but what was live then is not.
      entered_ = sums;
      for (auto& [key, amounts] : entered_) amounts.ForgetLive();
    }
    for (const auto& [key, amounts] : sums) {
      Amounts change = -std::exchange(entered_[key], amounts);
      const capture::ThreadId thread = threads_[std::min<size_t>(key.first, threads_.size() - 1)];
      Enter(change += amounts, builder_.CellFor(thread, stacks_[key.second]), time_ns, builder_);
      if (change.replaced.value != 0)
        builder_.heap().Add(
            {time_ns,
             builder_.CellFor(thread, stacks_[key.second], capture::HeapId::kReplaced),
             {.live = change.replaced, .live_blocks = change.replaced_blocks}});
    }
    builder_.LastUntil(time_ns);
  }

  const ClickHouse& server_;
  const Wanted& wanted_;
  std::map<uint64_t, Instance> instances_;
  bool has_replacements_ = false;
  bool has_heap_ = false;
  bool lacks_some_heap_ = false;
  uint64_t widest_interval_ = 0;
  std::set<std::string> hosts_;
  Sums settled_;  // Of the processes that have gone, less the baselines.
  Sums entered_;
  formats::CaptureBuilder builder_;
  std::vector<capture::ThreadId> threads_;  // By cohort.
  absl::flat_hash_map<uint64_t, capture::StackId> stacks_;
};

}  // namespace

Result<formats::Imported> Pull(const ClickHouse& server, const Wanted& wanted) try {
  return Puller(server, wanted).Run();
} catch (const Row::exception& failure) {
  return Error("the server's tables are not as dowse makes them: {:.200}", failure.what());
}

}  // namespace dowse::fleet
