#include "agent/hooks/event_api.h"

#include <sched.h>

#include <algorithm>
#include <cstring>
#include <optional>
#include <span>

#include "agent/attach/late_hooks.h"
#include "agent/lifecycle.h"
#include "agent/linking/next_function.h"
#include "agent/sampling/custom_heaps.h"
#include "agent/sampling/sample_decision.h"
#include "agent/stacks/stack_records.h"
#include "agent/transport/backpressure.h"
#include "agent/transport/scoped_writer.h"
#include "arch/cpu.h"
#include "arch/registers.h"

namespace dowse::agent {
namespace {

using wire::Event;
using wire::EventType;
using wire::RecordKind;

constexpr size_t kCopySlack = 16;
constexpr size_t kLongestTexts =
    wire::kMaxGroupBytes + wire::kMaxNameBytes + wire::kMaxMessageBytes + 3 + kCopySlack;
constexpr size_t kDeepestBacktrace = 256;

// By heap, if the configuration chooses between them. Each definition sets its entry.
constinit std::array<wire::Interval, wire::kMaxHeaps + 1> heap_intervals{};

wire::Interval ChosenInterval(const char* heap_name) {
  const auto choices = std::span(inherited.config.heaps).first(inherited.config.heap_count);
  const auto found =
      std::ranges::find(choices, wire::HeapHashOf(heap_name), &wire::HeapChoice::name_hash);
  return found != choices.end() ? found->interval : inherited.config.other_heaps;
}

// Returns the place after the NUL. It reads past the text's end, but never into another page.
[[gnu::always_inline]] inline char* AppendText(char* to, const char* text, size_t limit,
                                               bool& is_flawed) {
  size_t length = 0;
  for (bool has_ended = text == nullptr; !has_ended && length <= limit;) {
    if (reinterpret_cast<uintptr_t>(text + length) % kSmallestPageBytes <=
        kSmallestPageBytes - kCopySlack) [[likely]] {
      const unsigned copied = arch::CopySixteenLetters(to + length, text + length);
      length += copied;
      has_ended = copied != kCopySlack;
    } else {
      has_ended = (to[length] = text[length]) == '\0';
      length += has_ended ? 0 : 1;
    }
  }
  is_flawed |= length > limit;
  length = std::min(length, limit);
  to[length] = '\0';
  return to + length + 1;
}

// Two threads may both send the definitions, but none goes on before they have been sent.
[[gnu::noinline]] void RequestDefinitions() {
  if (!JoinSession()) return;
  inherited.client->send_definitions();
  session.has_definitions = true;
}

void EnsureDefinitions() {
  if (!session.has_definitions.load(std::memory_order_acquire)) [[unlikely]] {
    RequestDefinitions();
  }
}

template <typename Clock>
[[gnu::always_inline]] inline void Write(const Event& event, Priority priority, Clock clock) {
  const ScopedWriter scoped;
  ThreadWriter* writer = scoped.get();
  if (writer == nullptr || (priority == Priority::kOrdinary && !AdmitUnsampled(*writer))) return;
  const size_t payload_bytes = std::min(event.payload_bytes, wire::kMaxPayloadBytes);
  auto* record = Reserve<wire::EventRecord>(
      *writer, wire::PaddedLength(sizeof(wire::EventRecord) + payload_bytes + kLongestTexts),
      priority);
  if (record == nullptr) return;
  char* end = reinterpret_cast<char*>(record + 1);
  if (payload_bytes != 0)
    arch::CopyBytes(end, reinterpret_cast<uintptr_t>(event.payload), payload_bytes);
  bool is_flawed = event.group == nullptr || event.name == nullptr;
  end = AppendText(end + payload_bytes, event.group, wire::kMaxGroupBytes, is_flawed);
  end = AppendText(end, event.name, wire::kMaxNameBytes, is_flawed);
  end = AppendText(end, event.message, wire::kMaxMessageBytes, is_flawed);
  const size_t bytes = wire::PaddedLength(end - reinterpret_cast<char*>(record));
  *record = {{wire::MakeTag(RecordKind::kEvent, bytes), clock()},
             event.first,
             event.second,
             static_cast<uint16_t>(payload_bytes),
             static_cast<uint16_t>(DOWSE_LIBC(sched_getcpu)()),
             event.type,
             is_flawed};
  writer->ring.Commit(bytes);
}

// A span has no place in the order of other threads' records, so it can do without Now's fence.
uint64_t Ticks() {
  return inherited.config.clock == wire::ClockKind::kCycleCounter ? arch::ReadCycleCounter()
                                                                  : ReadMonotonicClock();
}

void WriteSpan(uint64_t start, const char* group, const char* name, const char* message) {
  const uint64_t end = Ticks();
  Write({EventType::kSpan, start, end, group, name, message}, Priority::kOrdinary,
        [end] { return end; });
}

void WriteEvent(const Event& event) {
  const bool is_definition =
      event.type == EventType::kCounterDefinition || event.type == EventType::kHeapDefinition;
  if (event.type == EventType::kCounterValues) EnsureDefinitions();
  if (event.type == EventType::kHeapDefinition &&
      (heap_intervals[event.first] = ChosenInterval(event.name)) == wire::kHeapLeftOut)
    return;
  // Losing one of these would make later records wrong, not just fewer.
  const bool is_essential = is_definition || event.type >= EventType::kCodeName;
  Write(event, is_essential ? Priority::kEssential : Priority::kOrdinary, Now);
}

void WriteSuppliedSample(int64_t time, int64_t duration, const uintptr_t* stack, size_t depth) {
  if (depth > wire::kMaxFrames) WriteEvent({EventType::kMisuse});
  const ScopedWriter writer;
  if (writer.get() != nullptr && AdmitUnsampled(*writer.get()) &&
      WriteAddresses(*writer.get(), {stack, std::min(depth, wire::kMaxFrames)}, false)) {
    WriteRecord(*writer.get(), RecordKind::kSuppliedSample,
                wire::SuppliedSampleRecord{.monotonic_ns = static_cast<uint64_t>(time),
                                           .duration_ns = static_cast<uint64_t>(duration)});
  }
}

[[gnu::noinline]] void WriteBlockWithBacktrace(const wire::CustomAllocationRecord& block,
                                               wire::Backtrace backtrace, void* context) {
  std::array<uintptr_t, kDeepestBacktrace> stack;
  const size_t depth = std::min(backtrace(stack.data(), stack.size(), context), stack.size());
  const ScopedWriter writer;
  if (writer.get() != nullptr && WriteAddresses(*writer.get(), {stack.data(), depth}, false)) {
    WriteRecord(*writer.get(), RecordKind::kCustomAllocation, block);
  }
}

wire::Interval OwnIntervalOf(uint32_t heap) {
  EnsureDefinitions();
  return heap < heap_intervals.size() ? heap_intervals[heap] : wire::Interval::kExact;
}

std::optional<wire::Interval> SampleChosenHeap(uint32_t heap, size_t bytes) {
  const wire::Interval interval = OwnIntervalOf(heap);
  if (interval == wire::kHeapLeftOut || !JoinSession() ||
      !this_thread.sampler.DrawsSample(bytes, interval))
    return std::nullopt;
  return interval;
}

// Heaps share the thread's countdown. A Poisson process has no memory, so each stays unbiased.
void Allocate(uint32_t heap, uint64_t id, size_t bytes, wire::Backtrace backtrace, void* context,
              arch::HookFrame frame) {
  const bool is_chosen = inherited.config.chooses_heaps != 0;
  ForgetStaleCountdown();
  if (!is_chosen && this_thread.sampler.Skips(bytes)) return;
  const auto interval = is_chosen
                            ? SampleChosenHeap(heap, bytes)
                            : TakeSample(bytes, reinterpret_cast<void*>(arch::CallerOf(frame).pc));
  if (!interval) return;
  EnsureDefinitions();
  const wire::CustomAllocationRecord block = RememberCustomBlock(heap, id, bytes, *interval);
  if (backtrace != nullptr) return WriteBlockWithBacktrace(block, backtrace, context);
  RecordCustomAllocation(block, arch::CallerOf(frame));
}

void Free(uint32_t heap, uint64_t id) {
  const bool is_chosen = inherited.config.chooses_heaps != 0;
  if (!IsRecording() || (inherited.config.ignores_heap != 0 && !is_chosen)) return;
  const bool was_sampled = ForgetCustomBlock(heap, id);
  // While every block is recorded, a free of any other is a mistake that the collector counts.
  if (!was_sampled &&
      (is_chosen ? OwnIntervalOf(heap) != wire::Interval::kExact
                 : session.shared->header.widest_interval.load(std::memory_order_relaxed) != 0))
    return;
  EnsureDefinitions();
  RecordCustomFree(heap, id);
}

template <size_t Size>
bool Keep(std::array<char, Size>& kept, const char* text) {
  const size_t length = text != nullptr ? strnlen(text, Size - 1) : 0;
  std::copy_n(text, length, kept.data());
  kept[length] = '\0';
  return text != nullptr && text[length] == '\0';
}

void SendLabel(uint32_t depth, const Label& label) {
  WriteEvent({.type = EventType::kLabel,
              .first = depth,
              .name = label.key.data(),
              .message = label.value.data()});
  if (this_thread.writers[0] != nullptr) this_thread.writers[0]->labels[depth] = label;
}

uint32_t BeginLabel(const char* key, const char* value) {
  Label label;
  bool is_whole = Keep(label.key, key);
  is_whole = Keep(label.value, value) && is_whole;
  const uint32_t depth = this_thread.label_depth;
  if (!is_whole || depth == wire::kMaxLabelDepth) WriteEvent({EventType::kMisuse});
  if (depth == wire::kMaxLabelDepth) return 0;
  ++this_thread.label_depth;
  SendLabel(depth, label);
  return depth + 1;
}

void EndLabel(uint32_t label) {
  if (label > this_thread.label_depth) return;
  this_thread.label_depth = label - 1;
  WriteEvent({EventType::kLabelEnd, label - 1});
}

void Connect(const wire::Client* client) {
  EnsureStarted();
  if (inherited.client != nullptr) return;
  inherited.client = client;
  UpdateRecordingFlag();
}

constexpr wire::Backend kBackend{sizeof(wire::Backend), Connect,  Ticks, WriteSpan,  WriteEvent,
                                 WriteSuppliedSample,   Allocate, Free,  BeginLabel, EndLabel};

}  // namespace

bool IsChosenAgent() {
  auto* chosen = &dowse_agent_backend;
  asm("" : "+r"(chosen));  // The compiler would assume that it is this library's.
  return chosen() == &kBackend;
}

void UpdateRecordingFlag() {
  if (inherited.client != nullptr)
    __atomic_store_n(inherited.client->recording_flag, IsRecording() ? 1 : 0, __ATOMIC_RELEASE);
}

void CarryLabelsThrough(void (*connect)()) {
  const ThreadWriter* parents =
      this_thread.session_key == inherited.key ? this_thread.writers[0] : nullptr;
  const uint32_t depth = parents != nullptr ? this_thread.label_depth : 0;
  Labels labels;
  if (depth != 0) std::copy_n(parents->labels.begin(), depth, labels.begin());
  connect();
  UpdateRecordingFlag();
  for (uint32_t i = 0; i < depth; ++i) SendLabel(i, labels[i]);
  if (inherited.client != nullptr) EnsureDefinitions();
}

}  // namespace dowse::agent

const dowse::wire::Backend* dowse_agent_backend() { return &dowse::agent::kBackend; }
