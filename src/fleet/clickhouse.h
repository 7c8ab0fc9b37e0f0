// ClickHouse's HTTP interface, and dowse's tables there. docs/fleet.md explains them.
#pragma once

#include <chrono>
#include <memory>
#include <nlohmann/json.hpp>
#include <optional>
#include <string>
#include <vector>

#include "base/status.h"
#include "fleet/amounts.h"

namespace httplib {
class Client;
}

namespace dowse::fleet {

using Row = nlohmann::json;

// The columns of dowse_samples that hold amounts.
template <typename AnyAmounts, typename Visit>
void ForEachColumn(AnyAmounts& amounts, Visit visit) {
  auto& heap = amounts.heap;
  visit("live_bytes", heap.live.value), visit("live_variance", heap.live.variance);
  visit("live_blocks", heap.live_blocks), visit("cpu_ns", amounts.cpu_ns);
  visit("allocated_bytes", heap.allocated.value),
      visit("allocated_variance", heap.allocated.variance);
  visit("allocations", heap.allocations.value),
      visit("allocations_variance", heap.allocations.variance);
}

// Those of dowse_replacements.
template <typename AnyAmounts, typename Visit>
void ForEachReplacedColumn(AnyAmounts& amounts, Visit visit) {
  visit("bytes", amounts.replaced.value), visit("variance", amounts.replaced.variance);
  visit("blocks", amounts.replaced_blocks);
}

// Rows on their way into one table.
class Insertion {
 public:
  explicit Insertion(std::string_view table);

  void Add(const Row& row);
  void Clear() { statement_.resize(head_bytes_); }

  bool empty() const { return statement_.size() == head_bytes_; }
  const std::string& statement() const { return statement_; }

 private:
  std::string statement_;
  size_t head_bytes_;
};

class ClickHouse {
 public:
  // Without a file of `user:password`, credentials come from the environment.
  static Result<ClickHouse> At(const std::string& url,
                               const std::optional<std::string>& credentials_path,
                               std::chrono::seconds patience);

  Status CreateTables() const;
  Status Insert(const Insertion& rows) const;
  Result<std::vector<Row>> Select(const std::string& query) const;

  // Any text as an expression, in which none of its bytes means anything to SQL.
  static std::string Literal(const std::string& text);

  // Servers quote 64-bit numbers or not, by their settings.
  static uint64_t NumberIn(const Row& value);

 private:
  Result<std::string> Post(const std::string& body) const;

  std::shared_ptr<httplib::Client> client_;
  std::string origin_;
  std::string path_;
};

}  // namespace dowse::fleet
