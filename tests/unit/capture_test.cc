#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include <string>
#include <vector>

#include "capture/symbols_builder.h"
#include "support/fake_process.h"
#include "symbols/location.h"

namespace dowse::capture {
namespace {

using testing::FakeProcess;
using testing::ReadBytes;

std::string SmallCapture() {
  FakeProcess process(1);
  process.Allocate(0, 10, 64, 100, 0);
  process.RunRound(10);
  process.Flush();
  process.Allocate(0, 20, 128, 5, 1);
  return process.Finish(30);
}

RC_GTEST_PROP(Capture, ChunksComeBackAsTheyWent, (const std::vector<std::string>& payloads)) {
  std::string bytes = FileHeader();
  ChunkEncoder encoder;
  for (const std::string& payload : payloads)
    bytes += encoder.Encode({ChunkKind::kUpdate, payload});
  const UniqueFd file = testing::FileHolding(bytes);
  ChunkReader reader(file.get());
  RC_ASSERT(reader.ReadHeader().ok());
  Chunk chunk;
  for (const std::string& payload : payloads) {
    RC_ASSERT(reader.Next(chunk) == ChunkReader::Outcome::kChunk);
    RC_ASSERT(chunk.payload == payload);
  }
  RC_ASSERT(reader.Next(chunk) == ChunkReader::Outcome::kEndOfFile);
}

RC_GTEST_PROP(Capture, NamesOfAnyBytesComeBack,
              (const std::string& function, const std::string& file, uint32_t line)) {
  SymbolsBuilder builder;
  builder.Add(FrameId{FakeProcess::kFirstFrame},
              std::vector<symbols::Location>{{function, file, line}});
  const Model model = ReadBytes(SmallCapture() + ChunkEncoder().Encode(builder.Take())).value();
  const Location location = model.LocationsOf(model.frames[FrameId{FakeProcess::kFirstFrame}])[0];
  RC_ASSERT(model.strings[location.function] == function);
  RC_ASSERT(model.strings[location.file] == file);
  RC_ASSERT(location.line == line);
}

TEST(Capture, NoFlippedBitPassesForComplete) {
  const std::string whole = SmallCapture();
  ASSERT_EQ(ReadBytes(whole)->integrity, Integrity::kComplete);
  for (size_t bit = 0; bit < whole.size() * 8; ++bit) {
    std::string bytes = whole;
    bytes[bit / 8] = static_cast<char>(bytes[bit / 8] ^ 1 << bit % 8);
    const auto model = ReadBytes(bytes);
    EXPECT_TRUE(!model.ok() || model->integrity == Integrity::kDamaged) << bit;
  }
}

TEST(Capture, UnknownChunksAreSkipped) {
  std::string bytes = SmallCapture();
  bytes.insert(FileHeader().size(), ChunkEncoder().Encode({ChunkKind{99}, "from the future"}));
  EXPECT_EQ(ReadBytes(bytes)->integrity, Integrity::kComplete);
}

}  // namespace
}  // namespace dowse::capture
