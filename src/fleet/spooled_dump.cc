#include "fleet/spooled_dump.h"

#include <absl/container/flat_hash_map.h>

#include "fleet/stack_text.h"

namespace dowse::fleet {
namespace {

constexpr size_t kSamplesInChunk = 1000;

Status Damaged() { return absl::DataLossError("an unsent dump is damaged, and is discarded"); }

}  // namespace

std::string EncodeDump(const Row& row, const capture::Model& model, const ProcessTally& process) {
  capture::ChunkEncoder encoder;
  std::string bytes = capture::FileHeader();
  const auto write = [&](const Row& content) {
    bytes += encoder.Encode(
        {capture::ChunkKind::kUpdate, content.dump(-1, ' ', false, Row::error_handler_t::replace)});
  };
  write(row);
  Row frames = Row::array();
  Row samples = Row::array();
  absl::flat_hash_map<capture::FrameId, size_t> places;
  const auto flush = [&](bool is_last) {
    write({{"frames", std::exchange(frames, Row::array())},
           {"samples", std::exchange(samples, Row::array())},
           {"is_last", is_last}});
    places.clear();
  };
  for (const auto& [stack, amounts] : process.stacks) {
    // The store has no column for locks.
    if (amounts.lock_ns() != 0 && amounts.cpu_ns == 0 && amounts.heap.allocations.value == 0)
      continue;
    Row path = Row::array();
    for (const capture::FrameId frame : FramesOf(model, stack)) {
      const auto [place, is_new] = places.try_emplace(frame, frames.size());
      if (is_new) frames.push_back(TextOf(model, frame));
      path.push_back(place->second);
    }
    Row& sample = samples.emplace_back(Row{{"path", std::move(path)}});
    ForEachColumn(amounts, [&](const char* name, double value) { sample[name] = value; });
    if (amounts.replaced.value > 0)
      ForEachReplacedColumn(
          amounts, [&](const char* name, double value) { sample["replaced"][name] = value; });
    if (samples.size() == kSamplesInChunk) flush(/*is_last=*/false);
  }
  flush(/*is_last=*/true);
  return bytes;
}

Result<Row> SpooledDump::ReadChunk() {
  capture::Chunk chunk;
  if (reader_.Next(chunk) != capture::ChunkReader::Outcome::kChunk) return Damaged();
  Row content = Row::parse(chunk.payload, nullptr, /*allow_exceptions=*/false);
  if (!content.is_object()) return Damaged();
  return content;
}

Result<Row> SpooledDump::ReadRow() {
  if (!reader_.ReadHeader().ok()) return Damaged();
  auto row = ReadChunk();
  if (row.ok() && !(*row)["time"].is_number_unsigned()) return Damaged();
  return row;
}

Status SpooledDump::ReadSamples(const std::function<Status(Row, const std::string&)>& take) try {
  for (;;) {
    auto chunk = ReadChunk();
    DOWSE_TRY(chunk.status());
    const auto frames = chunk->at("frames").get<std::vector<std::string>>();
    for (Row& sample : chunk->at("samples")) {
      std::string text = "[";
      for (const Row& place : sample.at("path")) {
        if (place.get<size_t>() >= frames.size()) return Damaged();
        text.append(text.size() > 1 ? "," : "").append(frames[place.get<size_t>()]);
      }
      sample.erase("path");
      DOWSE_TRY(take(std::move(sample), text += ']'));
    }
    if (chunk->at("is_last").get<bool>()) return {};
  }
} catch (const Row::exception&) {
  return Damaged();
}

}  // namespace dowse::fleet
