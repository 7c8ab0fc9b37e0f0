#include "support/fake_stack.h"

#include <sys/mman.h>

#include <bit>
#include <stdexcept>

#include "agent/linking/libc.h"
#include "agent/linking/loaded_object.h"
#include "agent/patching/trampolines.h"
#include "agent/start_values.h"
#include "arch/signal_frame.h"

namespace dowse::testing {
namespace {

using wire::Step;
using wire::WalkRule;

constexpr uintptr_t kWord = sizeof(uintptr_t);
constexpr uintptr_t kModuleStart = 0x1000;
constexpr uintptr_t kModuleEnd = 0x2000;
constexpr uintptr_t kGeneratedCode = 0x1234'0000'5678;
constexpr uint32_t kFirstSiteFrame = 100;

wire::RuleTables published_rules;

WalkRule RuleOf(Site site) {
  switch (site) {
    case Site::kRoot:
      return WalkRule{.step = Step::kRoot};
    case Site::kLarge:
      return WalkRule{.step = Step::kFromSp, .cfa_words = 4};
    case Site::kSavesFp:
      return WalkRule{.step = Step::kFromSp, .saved_fp_words = 3, .cfa_words = 4};
    case Site::kFramed:
    case Site::kOtherFramed:
    case Site::kGenerated:
      return WalkRule{.step = Step::kFromFp, .saved_fp_words = 2, .cfa_words = 2};
    case Site::kRealigned:
      return WalkRule{.step = Step::kRealigned, .saved_fp_words = 2, .cfa_words = 1};
    case Site::kSignal:
      return WalkRule{.step = Step::kSignal};
    case Site::kNeedsCopy:
      return WalkRule{.step = Step::kNeedsCopy, .cfa_words = 2};
    default:
      return WalkRule{.step = Step::kFromSp, .cfa_words = 2};
  }
}

void Store(uintptr_t address, uintptr_t value) { *reinterpret_cast<uintptr_t*>(address) = value; }

// Does what the call and the callee's prologue would.
arch::FrameRegisters MakeCall(const arch::FrameRegisters& caller, Call call) {
  const WalkRule rule = RuleOf(call.site);
  const uintptr_t pc = AddressOf(call.site) + 1;
  const uintptr_t cfa = caller.sp;
  const uintptr_t extra = call.extra_words * kWord;
  if (rule.step == Step::kSignal) {
    const uintptr_t context = cfa - arch::kRedZoneBytes - sizeof(ucontext_t);
    const auto places = arch::InterruptedBy(context, [](uintptr_t place) { return place; });
    Store(places.pc, caller.pc - 1);
    Store(places.sp, caller.sp);
    Store(places.fp, caller.fp);
    return {pc, context, caller.fp};
  }
  Store(cfa - kWord, caller.pc);
  if (rule.step == Step::kFromFp) {
    Store(cfa - 2 * kWord, caller.fp);
    return {pc, cfa - 2 * kWord - extra, cfa - 2 * kWord};
  }
  if (rule.step == Step::kRealigned) {
    const uintptr_t fp = cfa - 2 * kWord - extra;
    Store(fp, caller.fp);
    Store(fp - kWord, cfa);
    return {pc, fp - 2 * kWord, fp};
  }
  if (rule.saved_fp_words == 0) return {pc, cfa - rule.cfa_words * kWord, caller.fp};
  Store(cfa - rule.saved_fp_words * kWord, caller.fp);
  return {pc, cfa - rule.cfa_words * kWord, call.extra_words};
}

}  // namespace

uintptr_t AddressOf(Site site) {
  return site == Site::kGenerated ? kGeneratedCode : kModuleStart + 16 * static_cast<size_t>(site);
}

Frames FramesOf(const Calls& calls) {
  Frames frames;
  for (const Call& call : calls) {
    frames.push_back(call.site == Site::kGenerated
                         ? kGeneratedCode
                         : kFirstSiteFrame + static_cast<uint32_t>(call.site));
  }
  return frames;
}

// A read just outside the stack faults.
FakeStack::FakeStack() {
  // The memo hashes addresses, so a seed repeats a run only if the stack is at the same place.
  void* const wish = reinterpret_cast<void*>(0x7e90'0000'0000);
  void* memory =
      mmap(wish, (kWords + 2 * kGuardWords) * kWord, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) throw std::runtime_error("cannot map a stack");
  memory_.reset(static_cast<uintptr_t*>(memory));
  mprotect(words().data(), words().size_bytes(), PROT_READ | PROT_WRITE);
  Reload(0);
}

void FakeStack::Unmap::operator()(uintptr_t* memory) const {
  munmap(memory, (kWords + 2 * kGuardWords) * kWord);
}

arch::FrameRegisters FakeStack::Enter(const Calls& calls) {
  arch::FrameRegisters at{AddressOf(calls.front().site) + 1, bounds().high - 2 * kWord, 0};
  for (size_t i = 1; i < calls.size(); ++i) at = MakeCall(at, calls[i]);
  Store(at.sp - kWord, at.pc);  // The call of the hook.
  return at;
}

void FakeStack::Reload(uint32_t added_to_frames) {
  const uint64_t stamp = wire::StampAfter(++unload_count_);
  for (auto site = Site::kRoot; site != Site::kUnpublished;
       site = static_cast<Site>(static_cast<int>(site) + 1)) {
    if (site == Site::kGenerated) continue;
    WalkRule rule = RuleOf(site);
    rule.frame = FramesOf({{site}}).front() + added_to_frames;
    uint64_t key = 0;
    wire::RuleEntry& entry = *inputs().rules.Slot(AddressOf(site), key);
    entry.rule = std::bit_cast<uint64_t>(rule);
    entry.key = AddressOf(site) | stamp << wire::kStampShift;
  }
}

agent::StackBounds FakeStack::bounds() const {
  const auto low = reinterpret_cast<uintptr_t>(words().data());
  return {low, low + words().size_bytes()};
}

agent::WalkInputs FakeStack::inputs() const {
  return {{published_rules, 0}, wire::StampAfter(unload_count_), /*may_ask_kernel=*/true};
}

FakeRecorder::FakeRecorder(const FakeStack& stack) : stack_(stack) {
  walker_->Reset(stack.bounds());
}

Frames FakeRecorder::Walk(arch::FrameRegisters leaf, bool must_finish) {
  const auto outcome = walker_->Walk(leaf, stack_.inputs(), must_finish);
  return outcome == agent::StackWalker::Outcome::kWalked ? Receive() : Frames();
}

Frames FakeRecorder::RepeatOrWalk(arch::FrameRegisters leaf) {
  const agent::StackMemo::Search search = walker_->memo().Find(leaf);
  if (search.is_found && walker_->stamp() == stack_.inputs().stamp) {
    ++repeats_;
    return memo_[search.slot()];
  }
  if (walker_->Walk(leaf, stack_.inputs(), false) != agent::StackWalker::Outcome::kWalked)
    return {};
  walker_->Memorize(search);
  return memo_[search.slot()] = Receive();
}

Frames FakeRecorder::Receive() {
  using Record = wire::AllocationRecord;
  std::vector<uint64_t> room(walker_->MaxRecordBytes<Record>() / sizeof(uint64_t));
  auto& record = *reinterpret_cast<Record*>(room.data());
  if (walker_->WriteStack(record) > room.size() * sizeof(uint64_t) ||
      record.stack.kept_frames > last_.size())
    throw std::logic_error("the record is not well formed");
  last_change_ = record.stack;
  last_.resize(record.stack.kept_frames);
  for (size_t i = 0; i < record.stack.word_count; ++i) {
    const auto word = [&] {
      return arch::Load<uint32_t>(reinterpret_cast<uintptr_t>(&record + 1) + i * sizeof(uint32_t));
    };
    uint64_t frame = word();
    if (frame >= wire::kRawAddressFlag) {
      ++i;
      frame = (frame - wire::kRawAddressFlag) << 32U | word();
    }
    last_.push_back(frame);
  }
  return last_;
}

}  // namespace dowse::testing

// Stands in for the loader, whom the walker asks only whether an address is in some module.
const link_map* dowse::agent::ModuleAt(uintptr_t address) {
  static const link_map module{};
  return address >= testing::kModuleStart && address < testing::kModuleEnd ? &module : nullptr;
}

uintptr_t dowse::agent::MainStackTop() { return 0; }
bool dowse::agent::IsMusl() { return false; }
uintptr_t dowse::agent::OutOfTrampoline(uintptr_t address) { return address; }
