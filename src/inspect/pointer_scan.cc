#include "inspect/pointer_scan.h"

#include <absl/strings/numbers.h>
#include <absl/strings/str_split.h>
#include <sys/uio.h>

#include <bit>
#include <filesystem>
#include <future>

#include "arch/registers.h"
#include "base/text.h"
#include "base/units.h"
#include "inspect/block_index.h"
#include "inspect/glibc.h"

namespace dowse::inspect {
namespace {

constexpr uint64_t kAddressMask = (uint64_t{1} << 48U) - 1;
constexpr uint64_t kBufferBytes = 256 << 10;
constexpr size_t kPointersPerBatch = 128 << 10;
constexpr uint64_t kLargestArea = uint64_t{4} << 40U;

// Other allocators have at least four sizes for each doubling, and tell programs the rounded size.
uint64_t SizeClassOf(uint64_t bytes) {
  const uint64_t step = std::max<uint64_t>(std::bit_floor(bytes) / 4, bytes > 8 ? 16 : 8);
  return (bytes + step - 1) / step * step;
}

class PointerScanner {
 public:
  PointerScanner(const Target& target, const Layout& layout, const ScanInputs& inputs)
      : target_(target), layout_(layout), inputs_(inputs), blocks_(inputs.blocks) {}

  Result<ScanResult> Scan() {
    for (const FrozenThread& thread : inputs_.threads) {
      for (unsigned number = 0; number < arch::kRegisterCount; ++number)
        AddRoots(std::array{thread.registers.Get(number).value_or(0)});
      AddRoots(std::array{thread.thread_pointer});
      AddRoots(thread.vectors);
    }
    AddRoots(EpollDataOf(target_.tid));
    for (const Area& area : layout_.areas) {
      const process::MeasuredRegion& region = area.region;
      const bool is_device = region.HasFlag("io") || region.HasFlag("pf");
      const bool was_written =
          region.anonymous + region.elsewhere != 0 || (region.is_shared && region.HasFlag("mw"));
      if (is_device || !was_written) continue;
      if (region.end - region.start > kLargestArea)
        return Error("it has a mapping of over {}, as sanitizers make",
                     FormatBytes(static_cast<double>(kLargestArea)));
      const std::string_view name = BaseName(region.path);
      root_ = name.starts_with("libc.so") || name.starts_with("libc-2.") ? kLibcRoot : kRoot;
      for (const Piece& piece : area.pieces) {
        if (piece.purpose != Purpose::kDowse && !ScanPiece(region, piece))
          return SystemError("its memory could not be read");
      }
    }
    HandOver();
    resolving_.get();
    return std::move(result_);
  }

 private:
  bool ScanPiece(const process::MeasuredRegion& region, const Piece& piece) {
    dead_ = DeadPartsOf(piece);
    next_dead_ = 0;
    bool is_read = true;
    const auto scan_run = [&](uint64_t start, uint64_t end) {
      for (; start < end && is_read; start += kBufferBytes) {
        const Range part{start, std::min(end, start + kBufferBytes)};
        if (Fetch(part, region.is_readable)) {
          ScanBuffer(part);
        } else {
          is_read = region.is_shared;  // Such as secret memory, or a file that has shrunk.
        }
      }
    };
    // A stack's dead part may hold a guard that looks like a swapped page.
    const uint64_t first = piece.purpose == Purpose::kStack ? dead_[0].end : piece.start;
    return target_.pages.ForEachRun(first & ~uint64_t{7}, piece.end & ~uint64_t{7},
                                    process::PageMap::Wanted::kResidentOrSwapped, scan_run) &&
           is_read;
  }

  std::vector<Range> DeadPartsOf(const Piece& piece) {
    if (piece.purpose == Purpose::kStack) return {{piece.start, FirstLiveByteOf(piece)}};
    if (piece.purpose == Purpose::kPools) return KeepBlocksIn(piece), std::vector<Range>();
    if (!IsHeap(piece.purpose) || piece.purpose == Purpose::kAroundBlocks) return {};
    if (inputs_.knows_every_block) return {piece};
    if (!inputs_.uses_glibc_malloc || piece.purpose == Purpose::kAllocator) return {};
    std::vector<Range> free = FreeChunksIn(target_, piece, piece.purpose == Purpose::kArena);
    // A block in there was freed behind our back, which is no loss.
    for (const Range& chunk : free) KeepBlocksIn(chunk);
    return free;
  }

  void KeepBlocksIn(Range range) {
    for (auto block = std::ranges::lower_bound(blocks_, range.start, {}, &Range::start);
         block != blocks_.end() && block->start < range.end; ++block)
      found_.Add(kRoot, block->start);
  }

  uint64_t FirstLiveByteOf(const Piece& stack) const {
    // glibc keeps the stacks of ended threads, and their descriptors still own blocks.
    uint64_t first = stack.tag;
    const bool is_main = stack.tag == 0;
    for (const FrozenThread& thread : inputs_.threads) {
      const uint64_t sp = thread.registers.values[arch::kSp];
      if (!is_main && !stack.Contains(thread.spared ? sp : thread.thread_pointer)) continue;
      // A thread that is on another stack may come back to any depth of this one.
      if (!is_main) first = 0;
      if (stack.Contains(sp)) first = sp - (thread.is_at_call ? 0 : arch::kRedZoneBytes);
    }
    return std::max(first, stack.start) & ~uint64_t{7};
  }

  bool Fetch(Range part, bool is_readable) {
    result_.scanned_bytes += part.size();
    const iovec local{buffer_.data(), part.size()};
    const iovec remote{reinterpret_cast<void*>(part.start), part.size()};
    if (is_readable)
      return std::cmp_equal(process_vm_readv(target_.tid, &local, 1, &remote, 1, 0), part.size());
    const std::string bytes = target_.memory.ReadUpTo(part.start, part.size());
    std::memcpy(buffer_.data(), bytes.data(), bytes.size());
    return bytes.size() == part.size();
  }

  void ScanBuffer(Range part) {
    const auto words = [&](uint64_t start, uint64_t end) {
      return std::span(buffer_).subspan((start - part.start) / 8, (end - start) / 8);
    };
    for (uint64_t at = part.start; at < part.end;) {
      while (StartOf(next_block_) <= at) EnterNextBlock(part);
      const bool is_in_block = at < block_end_;
      const uint64_t end =
          std::min({part.end, StartOf(next_block_), is_in_block ? block_end_ : part.end});
      if (is_in_block) {
        AddWords(words(at, end), next_block_ - 1);
      } else {
        ForEachLivePart({at, end}, [&](uint64_t from, uint64_t to) { AddRoots(words(from, to)); });
      }
      at = end;
    }
    if (found_.addresses.size() >= kPointersPerBatch) HandOver();
  }

  uint64_t StartOf(size_t block) const {
    return block < blocks_.size() ? blocks_[block].start & ~uint64_t{7} : UINT64_MAX;
  }

  // Programs may use all that malloc_usable_size tells them of.
  void EnterNextBlock(Range part) {
    const uint64_t start = StartOf(next_block_);
    uint64_t bytes = blocks_[next_block_++].size();
    if (!inputs_.uses_glibc_malloc) {
      bytes = SizeClassOf(bytes);
    } else if (start > part.start) {
      bytes = UsableBytes(buffer_[(start - part.start) / 8 - 1], bytes);
    }
    block_end_ = start + (bytes + 7) / 8 * 8;
  }

  template <typename Visit>
  void ForEachLivePart(Range gap, Visit visit) {
    for (; next_dead_ < dead_.size() && dead_[next_dead_].start < gap.end; ++next_dead_) {
      const Range& dead = dead_[next_dead_];
      if (dead.start > gap.start) visit(gap.start, dead.start);
      if (dead.end >= gap.end) return;
      gap.start = std::max(gap.start, dead.end);
    }
    visit(gap.start, gap.end);
  }

  void AddWords(std::span<const uint64_t> words, uint32_t from) {
    for (const uint64_t word : words) {
      if (index_.MayHold(word & kAddressMask)) [[unlikely]] {
        found_.Add(from, word & kAddressMask);
      }
    }
  }
  void AddRoots(std::span<const uint64_t> words) { AddWords(words, root_); }

  // The process waits, so a second thread looks the pointers up while this one reads on.
  void HandOver() {
    if (resolving_.valid()) resolving_.get();
    std::swap(found_, handed_over_);
    resolving_ = std::async(std::launch::async | std::launch::deferred, [this] { Resolve(); });
  }

  void Resolve() {
    auto& [sources, addresses] = handed_over_;
    std::array<uint64_t, 1024> targets{};
    for (size_t first = 0; first < addresses.size(); first += targets.size()) {
      const size_t count = std::min(targets.size(), addresses.size() - first);
      std::copy_n(&addresses[first], count, targets.begin());
      index_.FindAll({targets.data(), count});
      for (size_t i = 0; i < count; ++i) {
        const uint32_t from = sources[first + i];
        const auto block = static_cast<uint32_t>(targets[i]);
        if (block == kNoBlock) continue;
        if (from < kLibcRoot) {
          result_.graph.AddEdge(from, block);
        } else if (from == kRoot || !IsNextChunk(blocks_[block], addresses[first + i])) {
          result_.graph.AddRoot(block);
        }
      }
    }
    sources.clear();
    addresses.clear();
  }

  // malloc's own lists point to chunks, whose first word is also the last of the block before.
  static bool IsNextChunk(const Range& block, uint64_t address) {
    return address % 16 == 0 && address != block.start && address + 8 >= block.end;
  }

  // Where a pointer is, if not in a block.
  static constexpr uint32_t kRoot = UINT32_MAX;
  static constexpr uint32_t kLibcRoot = kRoot - 1;

  struct alignas(64) Pointers {
    void Add(uint32_t source, uint64_t address) {
      sources.push_back(source);
      addresses.push_back(address);
    }

    std::vector<uint32_t> sources;
    std::vector<uint64_t> addresses;
  };

  const Target& target_;
  const Layout& layout_;
  const ScanInputs& inputs_;
  std::span<const Range> blocks_;
  BlockIndex index_{blocks_};
  ScanResult result_{PointerGraph(blocks_.size())};
  alignas(64) std::vector<uint64_t> buffer_ = std::vector<uint64_t>(kBufferBytes / 8);
  uint32_t next_block_ = 0;
  uint64_t block_end_ = 0;  // Of the one before it.
  std::vector<Range> dead_;
  size_t next_dead_ = 0;
  uint32_t root_ = kRoot;
  Pointers found_;
  Pointers handed_over_;
  std::future<void> resolving_;  // Last, so that its thread ends before the rest goes.
};

}  // namespace

std::vector<uint64_t> EpollDataOf(pid_t tid) {
  std::vector<uint64_t> words;
  std::error_code error;
  for (std::filesystem::directory_iterator entry(fmt::format("/proc/{}/fd", tid), error), end;
       entry != end; entry.increment(error)) {
    if (std::filesystem::read_symlink(*entry, error) != "anon_inode:[eventpoll]") continue;
    const std::string text =
        ReadFile(fmt::format("/proc/{}/fdinfo/{}", tid, entry->path().filename().string()));
    absl::string_view key;
    for (const absl::string_view word : absl::StrSplit(text, ' ', absl::SkipEmpty())) {
      if (uint64_t data = 0;
          std::exchange(key, word) == "data:" && absl::SimpleHexAtoi(word, &data))
        words.push_back(data);
    }
  }
  return words;
}

Result<ScanResult> ScanForPointers(const Target& target, const Layout& layout,
                                   const ScanInputs& inputs) {
  return PointerScanner(target, layout, inputs).Scan();
}

}  // namespace dowse::inspect
