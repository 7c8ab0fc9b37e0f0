// Unwinds arbitrary registers and stack bytes through a real library with damaged unwind tables.
#include "unwind/unwinder.h"

#include <fuzzer/FuzzedDataProvider.h>
#include <gelf.h>

#include <string>
#include <vector>

#include "arch/registers.h"
#include "collector/stacks/rule_publisher.h"
#include "support/fake_process.h"

namespace dowse {
namespace {

// The tables follow their index, and end where the segment does.
std::pair<size_t, size_t> UnwindTablesIn(const std::string& bytes) {
  const auto binary = elf::Binary::Open(testing::FileHolding(bytes), "");
  const elf::ElfHandle elf = binary->OpenHandle();
  GElf_Phdr segment{};
  for (int i = 0; segment.p_type != PT_GNU_EH_FRAME; ++i) gelf_getphdr(elf.get(), i, &segment);
  return {segment.p_offset, segment.p_offset + 8 * segment.p_filesz};
}

void Fuzz(FuzzedDataProvider& input) {
  constexpr uint64_t kStackStart = 0x100000;
  static const std::string library = ReadFile(SAMPLE_LIBRARY);
  static const auto tables = UnwindTablesIn(library);
  std::string damaged = library;
  for (int left = input.ConsumeIntegralInRange(0, 64); left > 0; --left) {
    damaged[input.ConsumeIntegralInRange(tables.first, tables.second)] =
        input.ConsumeIntegral<char>();
  }
  unwind::CallFrames call_frames(elf::Binary::Open(testing::FileHolding(damaged), "libc.so"));
  const unwind::Mapping mapping{.start = 1, .end = library.size(), .call_frames = &call_frames};

  unwind::Registers registers{.known = input.ConsumeIntegral<uint32_t>()};
  for (uint64_t& value : registers.values) value = kStackStart + input.ConsumeIntegral<int16_t>();
  registers.Set(arch::kPc, input.ConsumeIntegral<uint16_t>());
  std::vector<unwind::Operation> expression(input.ConsumeIntegralInRange(0, 80));
  for (unwind::Operation& operation : expression) {
    operation = {input.ConsumeIntegral<uint8_t>(),
                 static_cast<uint64_t>(input.ConsumeIntegral<int16_t>()),
                 input.ConsumeIntegral<uint8_t>()};
  }
  const std::vector<std::byte> bytes = input.ConsumeRemainingBytes<std::byte>();
  const unwind::StackCopy stack{kStackStart, bytes};
  unwind::Evaluate(expression, registers, stack, kStackStart);
  std::vector<unwind::Frame> frames;
  unwind::Unwind(registers, stack, {&mapping, 1}, frames);
  for (const unwind::Frame& frame : frames) collector::ReduceForAgent(frame.rule, {});
}

}  // namespace
}  // namespace dowse

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  FuzzedDataProvider input(data, size);
  dowse::Fuzz(input);
  return 0;
}
