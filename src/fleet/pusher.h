// Sends the dumps to ClickHouse, by way of the disk. A server may make each INSERT wait, so all
// that are waiting go together, in one INSERT for each table.
//
// Every attempt at a dump has a new batch number, and its row in dowse_dumps goes last. Readers
// take one such row for each dump, so an attempt that broke off counts for nothing, and a repeat
// only once.
#pragma once

#include <absl/container/flat_hash_set.h>

#include <condition_variable>
#include <functional>
#include <string>
#include <thread>
#include <vector>

#include "fleet/clickhouse.h"
#include "fleet/identity.h"
#include "fleet/spool.h"

namespace dowse::fleet {

class Pusher {
 public:
  using Say = std::function<void(const std::string&)>;

  Pusher(ClickHouse server, Identity identity, const std::filesystem::path& folder,
         uint64_t most_bytes, Say note, Say warn);

  void Take(const Source& source, const capture::Model& model, const ProcessDump& dump);
  Spool::Counts counts() { return spool_.counts(); }

 private:
  struct Shipment;

  void Run(const std::stop_token& stop);
  Status SendAll(const std::stop_token& stop);
  Status SendSome();
  Status Load(const std::string& path, Shipment& shipment);
  Status SendSamples(Shipment& shipment);

  ClickHouse server_;
  Identity identity_;
  Spool spool_;
  Say note_;
  Say warn_;
  bool has_tables_ = false;
  bool has_lost_replacements_ = false;
  uint64_t day_ = 0;
  absl::flat_hash_set<uint64_t> sent_stacks_;  // On that day, so that a day can be dropped whole.
  std::mutex mutex_;
  std::condition_variable_any news_;
  std::jthread thread_;
};

}  // namespace dowse::fleet
