// Whatever is wrong in a core, a snapshot must end, and give each block a holder.
//
// Random bytes would never look like a heap. So the input says which words to spoil in one of the
// real cores that `./dev fuzz` makes.
#include "snapshot/snapshot.h"

#include <fcntl.h>
#include <fuzzer/FuzzedDataProvider.h>
#include <sys/mman.h>

#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <vector>

namespace {

struct Core {
  dowse::UniqueFd file;
  std::vector<std::pair<off_t, uint64_t>> words;  // Those that are not zero, with their places.
};

std::vector<Core> ReadCores() {
  std::vector<Core> cores;
  for (const auto& entry : std::filesystem::directory_iterator(FUZZ_CORES)) {
    const std::string bytes = dowse::ReadFile(entry.path());
    Core& core = cores.emplace_back(Core{dowse::UniqueFd(memfd_create("core", 0))});
    if (ftruncate(core.file.get(), std::ssize(bytes)) != 0) abort();
    for (size_t at = 0; at + 8 <= bytes.size(); at += 8) {
      uint64_t word = 0;
      std::memcpy(&word, &bytes[at], sizeof word);
      if (word != 0 && pwrite(core.file.get(), &word, 8, static_cast<off_t>(at)) == 8)
        core.words.emplace_back(at, word);
    }
  }
  return cores;
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  static const std::vector<Core> kCores = ReadCores();
  FuzzedDataProvider input(data, size);
  const Core& core = kCores.at(input.ConsumeIntegral<uint8_t>() % kCores.size());
  const auto write = [&](off_t place, uint64_t word) {
    if (pwrite(core.file.get(), &word, sizeof word, place) != sizeof word) abort();
  };
  std::vector<size_t> spoilt;
  while (input.remaining_bytes() != 0) {
    const size_t index = spoilt.emplace_back(input.ConsumeIntegral<uint32_t>() % core.words.size());
    const auto [place, word] = core.words[index];
    const auto change = input.ConsumeIntegral<int8_t>();
    const uint64_t neighbour = core.words[(index + change) % core.words.size()].second;
    write(place,
          input.PickValueInArray<uint64_t>({word + 8L * change, word ^ uint64_t{1} << (change & 63),
                                            neighbour, static_cast<uint64_t>(change), -word}));
  }
  const auto taken = dowse::snapshot::OfCore(dowse::Reopen(core.file.get(), O_RDONLY), {});
  for (const size_t index : spoilt) write(core.words[index].first, core.words[index].second);
  if (!taken.ok()) return 0;
  for (const auto& branch : taken->holders.branches) {
    if (branch.blocks != 0 && (branch.parent == 0 || branch.bytes < 8 * branch.blocks)) abort();
  }
  return 0;
}
