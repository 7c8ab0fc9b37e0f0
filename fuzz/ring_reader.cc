// Whatever a program writes into its rings, the collector must write a sound capture.
#include <fuzzer/FuzzedDataProvider.h>

#include <cstdlib>
#include <cstring>
#include <vector>

#include "support/fake_process.h"

using dowse::testing::FakeProcess;

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  constexpr uint64_t kEnd = 1'000'000'000;
  FuzzedDataProvider input(data, std::min<size_t>(size, FakeProcess::kRingBytes / 8));
  FakeProcess process(2);
  process.memory().header.interpreter.layout = input.ConsumeIntegral<uint8_t>();
  process.Allocate(0, 1, 16, 100, 0);
  for (uint64_t time = 2; input.remaining_bytes() != 0; time += input.ConsumeIntegral<uint16_t>()) {
    const auto choice = input.ConsumeIntegral<uint8_t>();
    std::vector<uint8_t> record =
        input.ConsumeBytes<uint8_t>(size_t{8} * input.ConsumeIntegralInRange(2, 64));
    if (record.size() < sizeof(dowse::wire::RecordHeader)) break;
    // The fuzzer cannot guess the clock, and is slow to guess lengths.
    dowse::wire::RecordHeader header{};
    std::memcpy(&header, record.data(), sizeof header);
    if ((choice & 2U) != 0) header.time = process.start() + time;
    if ((choice & 4U) != 0) header.tag = MakeTag(header.kind(), record.size());
    std::memcpy(record.data(), &header, sizeof header);
    process.WriteBytes(choice & 1U, record);
    if ((choice & 8U) != 0) process.RunRound(time);
    if (choice == 0xfe) process.memory().rings[0].head = header.tag;
    if (choice == 0xff) process.memory().header.rings_used = header.tag;
  }
  if (dowse::testing::ReadBytes(process.Finish(kEnd))->integrity !=
      dowse::capture::Integrity::kComplete)
    abort();
  return 0;
}
