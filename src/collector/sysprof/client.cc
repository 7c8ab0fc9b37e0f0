#include "collector/sysprof/client.h"

#include <algorithm>

namespace dowse::collector {
namespace {

constexpr uint64_t kClientModuleNanoseconds = 1'000'000'000;
constexpr uint64_t kShortestLookInterval = 1'000'000;

// Apart from malloc's, since the agent may have seen the same blocks.
constexpr std::string_view kSysprofHeap = "sysprof";

}  // namespace

void SysprofClient::NameCode(const sysprof::Frame& frame) {
  for (const auto& [address, name] : sysprof::JitNamesIn(frame))
    generated_code_.Name(address, 1, name);
}

void SysprofClient::CountSample(const sysprof::StackFrame& sample, int64_t time_ns) {
  ledger_.event_log.AddSample(
      ledger_.aggregator.CellFor(time_, OwnerOf(sample.tid), StackOf(sample.addresses)),
      capture::proto::Samples::SUPPLIED, time_ns, sysprof::kSampleNanoseconds);
}

void SysprofClient::CountBlock(const sysprof::StackFrame& block) {
  Aggregator& aggregator = ledger_.aggregator;
  if (!heap_) {
    const capture::HeapId heap = ledger_.event_log.HeapNamed(kSysprofHeap);
    if (heap == capture::HeapId::kMalloc) return;
    heap_ = aggregator.Open(process_, heap);
  }
  if (block.bytes <= 0) {
    aggregator.Free(*heap_, block.block);
    return;
  }
  const uint64_t bytes = std::min<uint64_t>(block.bytes, wire::kMaxBlockBytes);
  aggregator.Allocate(*heap_, block.block, wire::SampledSize::Of(bytes, wire::Interval::kExact),
                 aggregator.CellFor(*heap_, OwnerOf(block.tid), StackOf(block.addresses)));
}

Owner SysprofClient::OwnerOf(int32_t tid) {
  tid = std::max(tid, 0);
  if (const auto known = owners_.find(tid); known != owners_.end()) return known->second;
  const Owner owner =
      threads_.Find(tid, tid != 0 ? process::NameOf(pid_, tid) : "[any thread]")->owner;
  if (owners_.size() < kMaxThreadsPerProcess) owners_[tid] = owner;
  return owner;
}

capture::StackId SysprofClient::StackOf(std::span<const uint64_t> addresses) {
  if (ledger_.aggregator.now_ns() > learned_ns_ + kClientModuleNanoseconds) {
    learned_ns_ = ledger_.aggregator.now_ns();
    if (!process::RegionsOf(pid_).empty()) {
      modules_ = {};
      frames_.clear();
      finder_.ReadRegions(pid_);
    }
  }
  capture::StackId stack{};
  for (size_t depth = std::min(addresses.size(), wire::kMaxFrames); depth-- != 0;)
    stack = ledger_.tree.Extend(stack, FrameAt(addresses[depth]));
  return stack;
}

capture::FrameId SysprofClient::FrameAt(uint64_t address) {
  if (const auto known = frames_.find(address); known != frames_.end()) return known->second;
  if (address < sysprof::layout::kJitAddresses && modules_.At(address) == nullptr) {
    // Made-up addresses are in no region, however often we look.
    if (const uint64_t now_ns = ledger_.clock.Now();
        !finder_.HasRegionAt(address) && now_ns > looked_ns_ + kShortestLookInterval) {
      finder_.ReadRegions(pid_);
      looked_ns_ = ledger_.clock.Now();
    }
    finder_.Learn(pid_, address, modules_);
  }
  const unwind::Mapping* mapping = modules_.At(address);
  if (mapping == nullptr) return generated_code_.FrameAt(address);
  if (mapping->is_agent) return {};
  // A program may give functions' own addresses as well as return addresses.
  uint64_t in_file = address - mapping->bias;
  if (mapping->call_frames->FunctionStart(in_file) != in_file) --in_file;
  return frames_[address] = ledger_.tree.FrameAt(capture::ModuleId{mapping->module}, in_file);
}

void SysprofClient::Flush() {
  generated_code_.ReadMapFile();
  if (heap_) ledger_.aggregator.FlushPeak(*heap_);
}

void SysprofClient::Close() {
  generated_code_.ReadMapFile();
  if (heap_) ledger_.aggregator.Close(*heap_);
  is_closed_ = true;
}

}  // namespace dowse::collector
