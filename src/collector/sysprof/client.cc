#include "collector/sysprof/client.h"

#include <algorithm>

namespace dowse::collector {
namespace {

constexpr uint64_t kClientModuleNanoseconds = 1'000'000'000;
constexpr uint64_t kShortestLookInterval = 1'000'000;

// Apart from malloc's, since the agent may have seen the same blocks.
constexpr std::string_view kSysprofHeap = "sysprof";

}  // namespace

SysprofClient::SysprofClient(capture::ProcessId process, pid_t pid, const Options& options,
                             const Clock& clock, FileTables& tables, Aggregator& aggregator)
    : clock_(clock),
      tree_(tables.tree),
      event_log_(tables.event_log),
      aggregator_(aggregator),
      process_(process),
      pid_(pid),
      threads_(process, options.threads, tables.threads, aggregator),
      generated_code_(pid, clock.unix_start(), tables.modules, tables.tree, tables.names),
      finder_(tables.modules) {}

void SysprofClient::NameCode(const sysprof::Frame& frame) {
  for (const auto& [address, name] : sysprof::JitNamesIn(frame))
    generated_code_.Name(address, 1, name);
}

void SysprofClient::CountSample(const sysprof::StackFrame& sample, int64_t time_ns) {
  event_log_.AddSample(aggregator_.CellFor(time_, OwnerOf(sample.tid), StackOf(sample.addresses)),
                       capture::proto::Samples::SUPPLIED, time_ns, sysprof::kSampleNanoseconds);
}

void SysprofClient::CountBlock(const sysprof::StackFrame& block) {
  if (!heap_) {
    const capture::HeapId heap = event_log_.HeapNamed(kSysprofHeap);
    if (heap == capture::HeapId::kMalloc) return;
    heap_ = aggregator_.Open(process_, heap);
  }
  if (block.bytes <= 0) {
    aggregator_.Free(*heap_, block.block);
    return;
  }
  const uint64_t bytes = std::min<uint64_t>(block.bytes, wire::kMaxBlockBytes);
  aggregator_.Allocate(*heap_, block.block, wire::SampledSize::Of(bytes, wire::Interval::kExact),
                       aggregator_.CellFor(*heap_, OwnerOf(block.tid), StackOf(block.addresses)));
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
  if (aggregator_.now_ns() > learned_ns_ + kClientModuleNanoseconds) {
    learned_ns_ = aggregator_.now_ns();
    if (!process::RegionsOf(pid_).empty()) {
      modules_ = {};
      frames_.clear();
      finder_.ReadRegions(pid_);
    }
  }
  capture::StackId stack{};
  for (size_t depth = std::min(addresses.size(), wire::kMaxFrames); depth-- != 0;)
    stack = tree_.Extend(stack, FrameAt(addresses[depth]));
  return stack;
}

capture::FrameId SysprofClient::FrameAt(uint64_t address) {
  if (const auto known = frames_.find(address); known != frames_.end()) return known->second;
  if (address < sysprof::layout::kJitAddresses && modules_.At(address) == nullptr) {
    // Made-up addresses are in no region, however often we look.
    if (const uint64_t now_ns = clock_.Now();
        !finder_.HasRegionAt(address) && now_ns > looked_ns_ + kShortestLookInterval) {
      finder_.ReadRegions(pid_);
      looked_ns_ = clock_.Now();
    }
    finder_.Learn(pid_, address, modules_);
  }
  const unwind::Mapping* mapping = modules_.At(address);
  if (mapping == nullptr) return generated_code_.FrameAt(address);
  if (mapping->is_agent) return {};
  // A program may give functions' own addresses as well as return addresses.
  uint64_t in_file = address - mapping->bias;
  if (mapping->call_frames->FunctionStart(in_file) != in_file) --in_file;
  return frames_[address] = tree_.FrameAt(capture::ModuleId{mapping->module}, in_file);
}

void SysprofClient::Flush() {
  generated_code_.ReadMapFile();
  if (heap_) aggregator_.FlushPeak(*heap_);
}

void SysprofClient::Close() {
  generated_code_.ReadMapFile();
  if (heap_) aggregator_.Close(*heap_);
  is_closed_ = true;
}

}  // namespace dowse::collector
