#include <algorithm>

#include "inspect/glibc.h"
#include "snapshot/graph/roots.h"
#include "unwind/unwinder.h"

namespace dowse::snapshot {
namespace {

constexpr uint64_t kLargestArea = 64 << 20;
constexpr uint64_t kMostUnwoundBytes = 16 << 20;
constexpr size_t kMostFrames = 4096;
constexpr uint64_t kDescriptorBytes = 2304;

class AreaFinder {
 public:
  AreaFinder(const Image& image, const Modules& modules, const Heap& heap)
      : image_(image),
        modules_(modules),
        heap_(heap),
        taken_(heap.territory.begin(), heap.territory.end()) {}

  std::vector<Area> Find() {
    for (const auto& module : modules_.all()) {
      for (const Range& range :
           Without(module->is_dowses() ? std::vector<Range>() : module->data, ArenasIn(*module)))
        Add({.range = range, .place = Root::Place::kGlobal, .module = module.get()});
      taken_.insert(taken_.end(), module->loaded_segments.begin(), module->loaded_segments.end());
    }
    for (const Thread& thread : image_.threads) AddThread(thread);
    if (!image_.kernel_words.empty())
      Add({.words = image_.kernel_words,
           .floor = Strength::kPassing,
           .name = "[epoll's data in the kernel]"});
    std::vector<Range> rest;
    for (const process::Region& region : image_.regions) {
      const bool is_memory = region.path.starts_with("/dev/") ||
                             region.path.starts_with("/memfd:") || region.path.starts_with("/SYSV");
      if (region.is_shared ? is_memory
                           : region.is_writable || (region.path.empty() && !region.is_code))
        rest.push_back({region.start, region.end});
    }
    for (Range range : Without(rest, std::move(taken_))) {
      // glibc keeps the stacks of ended threads, and their descriptors still own blocks.
      const auto stack = StackEndingAt(range.end);
      const bool has_ended =
          stack && stack->start <= range.start && range.Contains(stack->descriptor) &&
          std::ranges::none_of(image_.threads, [&](const Thread& thread) {
            return Range{stack->start, range.end}.Contains(thread.thread_pointer);
          });
      if (has_ended) range.start = stack->descriptor;
      Add({.range = range,
           .floor = Strength::kPassing,
           .name = has_ended ? "[ended threads]" : "[the program's own mappings]"});
    }
    return std::move(areas_);
  }

 private:
  std::vector<Range> ArenasIn(const Module& module) const {
    const auto first = std::ranges::lower_bound(
        heap_.territory, module.loaded_segments.front().start, {}, &Range::start);
    return {first, std::ranges::lower_bound(heap_.territory, module.loaded_segments.back().end, {},
                                            &Range::start)};
  }

  void Add(Area area) {
    if (!area.words.empty()) return areas_.push_back(std::move(area));
    const Range whole{RoundUp(area.range.start, 8), area.range.end / 8 * 8};
    const auto add = [&](Range part) {
      for (uint64_t start = part.start; start < part.end; start += kLargestArea) {
        area.range = {start, std::min(part.end, start + kLargestArea)};
        areas_.push_back(area);
      }
    };
    // A runtime may reserve terabytes.
    constexpr uint64_t kLargestSearched = uint64_t{4} << 40U;
    if (whole.start >= whole.end || whole.size() > kLargestSearched) return;
    if (whole.size() <= kLargestArea) return add(whole);
    Range joined;
    image_.ForEachFilledPart(whole, [&](Range part) {
      if (part.start - joined.end > kLargestArea) add(std::exchange(joined, part));
      joined.end = part.end;
    });
    add(joined);
  }

  std::optional<inspect::ThreadStack> StackEndingAt(uint64_t top) const {
    std::vector<uint64_t> words(inspect::kStackTopBytes / 8);
    if (top % kPageBytes != 0 || image_.ResidentBytesIn({top - inspect::kStackTopBytes, top}) == 0)
      return std::nullopt;
    image_.Read(top - inspect::kStackTopBytes, std::as_writable_bytes(std::span(words)));
    return inspect::ThreadStackIn(words, top);
  }

  // Empty if it is on another stack, from which it may come back to any depth of its own.
  Range OwnStackOf(const Thread& thread, const process::Region& region) const {
    if (region.is_main_stack) return {region.start, region.end};
    const uint64_t top = RoundUp(thread.thread_pointer + 8, kPageBytes);
    for (uint64_t end = top; end <= top + inspect::kStackTopBytes; end += kPageBytes) {
      const auto stack = StackEndingAt(end);
      if (stack && Range{stack->start, end}.Contains(thread.registers.values[arch::kSp]))
        return {stack->start, end};
    }
    return {};
  }

  void AddThread(const Thread& thread) {
    const uint64_t sp = thread.registers.values[arch::kSp] / 8 * 8;
    const process::Region* region = image_.RegionAt(sp);
    const Range own = region != nullptr ? OwnStackOf(thread, *region) : Range{};
    const Range locals = AddThreadLocals(thread);
    uint64_t top = own.Contains(locals.start) ? locals.start : own.end;
    if (own.size() == 0) top = region != nullptr ? std::min(region->end, sp + (1 << 20)) : sp;
    top = std::max(top, sp);

    const size_t first = areas_.size();
    const Area passing{.place = Root::Place::kStack,
                       .floor = Strength::kPassing,
                       .name = "[a thread's stack]",
                       .thread = &thread};
    Area area = passing;
    area.floor = Strength::kBorrowed;
    area.words = thread.vectors;
    if (!area.words.empty()) Add(area);
    area.words.clear();
    area.range = {std::max(own.start, sp - arch::kRedZoneBytes), sp};
    if (own.size() != 0) Add(area);
    const uint64_t unwound = AddFrames(passing, {sp, std::min(top, sp + kMostUnwoundBytes)},
                                       /*has_slots=*/heap_.BlockAround(sp) == nullptr);
    area = passing;
    area.range = {unwound, top};
    if (own.size() != 0) Add(area);
    taken_.push_back(own.size() != 0 ? own : Range{sp, unwound});
    std::reverse(areas_.begin() + static_cast<ptrdiff_t>(first), areas_.end());
  }

  // Returns where the last one ends. A saved register belongs to the frame that gets it back.
  uint64_t AddFrames(Area frame, Range stack, bool has_slots) {
    std::vector<std::byte> bytes(stack.size());
    image_.Read(stack.start, bytes);
    unwind::Registers registers = frame.thread->registers;
    for (size_t depth = 0; depth < kMostFrames; ++depth) {
      frame.registers = registers;
      frame.pc = registers.values[arch::kPc] - (depth != 0 ? 1 : 0);
      frame.module = modules_.At(frame.pc);
      unwind::CallFrames* rules = frame.module != nullptr ? frame.module->call_frames() : nullptr;
      const unwind::FrameRule* rule =
          rules != nullptr ? &rules->RuleAt(frame.pc - frame.module->bias) : nullptr;
      using RuleKind = unwind::FrameRule::Kind;
      const bool has_caller = rule != nullptr && rule->kind != RuleKind::kNoInformation &&
                              rule->kind != RuleKind::kRoot &&
                              rule->kind != RuleKind::kContextRoot &&
                              !unwind::StepByRule(*rule, registers, {stack.start, bytes}) &&
                              registers.values[arch::kSp] <= stack.end;
      frame.frame_address = registers.values[arch::kSp];
      for (unsigned number = 0; number < arch::kRegisterCount; ++number)
        frame.words.push_back(frame.registers.Get(number).value_or(0));
      Add(frame);
      frame.words.clear();
      if (!has_caller) break;
      frame.range = {frame.registers.values[arch::kSp], frame.frame_address};
      if (has_slots) Add(frame);
    }
    return std::clamp(frame.registers.values[arch::kSp], stack.start, stack.end);
  }

  // The executable's are nearest to the thread pointer, and the descriptor is on its other side.
  Range AddThreadLocals(const Thread& thread) {
    const uint64_t pointer = thread.thread_pointer;
    const process::Region* region = image_.RegionAt(pointer);
    if (region == nullptr) return {};
    const Range locals = modules_.ThreadLocalsAt(pointer);
    const Range all = arch::kHasThreadLocalsBelow
                          ? Range{std::max(region->start, locals.start),
                                  std::min(region->end, pointer + kDescriptorBytes)}
                          : Range{std::max(region->start, pointer - kDescriptorBytes),
                                  std::min(region->end, locals.end)};
    Area area{.place = Root::Place::kThreadLocal,
              .name = "[thread-locals of libraries]",
              .thread = &thread};
    Range own{pointer, pointer};
    for (const auto& module : modules_.all()) {
      const Range its = module->ThreadLocalsAsFirstAt(pointer);
      if (!module->is_executable || its.start < all.start || its.end > all.end) continue;
      own = its;
      Add({own, {}, area.place, area.floor, "", module.get(), &thread, own.start});
    }
    // These mostly remember what the thread is working on.
    area.floor = Strength::kPassing;
    for (const Range& range : {Range{all.start, own.start}, Range{own.end, all.end}}) {
      area.range = range;
      Add(area);
    }
    taken_.push_back(all);
    return all;
  }

  const Image& image_;
  const Modules& modules_;
  const Heap& heap_;
  std::vector<Range> taken_;
  std::vector<Area> areas_;
};

}  // namespace

std::vector<Area> FindAreas(const Image& image, const Modules& modules, const Heap& heap) {
  return AreaFinder(image, modules, heap).Find();
}

}  // namespace dowse::snapshot
