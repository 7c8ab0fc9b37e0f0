// A dump as it waits on the disk. A capture's framing gives it compression and checksums.
//
// The first chunk is the row for dowse_dumps. Each later one has some samples and the frames that
// they use, so neither writing nor sending holds the text of all stacks at once.
#pragma once

#include <cstdint>
#include <functional>
#include <string>

#include "capture/chunks.h"
#include "fleet/clickhouse.h"
#include "fleet/tally.h"

namespace dowse::fleet {

std::string EncodeDump(const Row& row, const capture::Model& model, const ProcessTally& process);

// Its errors are absl::DataLoss if the file makes no sense.
class SpooledDump {
 public:
  explicit SpooledDump(int fd) : reader_(fd) {}

  Result<Row> ReadRow();

  // Gives each sample's amounts, and its stack as stack_text.h has it. Under `replaced`, some
  // amounts have a row for dowse_replacements.
  Status ReadSamples(const std::function<Status(Row amounts, const std::string& frames)>& take);

 private:
  Result<Row> ReadChunk();

  capture::ChunkReader reader_;
};

}  // namespace dowse::fleet
