// Counters and heaps are defined once, perhaps long before a recording, so they are kept here.
#include <dowse/dowse.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstring>

#include "api/connection.h"

namespace dowse::api {
namespace {

using wire::EventType;

// Longer than the agent takes, so that it is the agent that cuts and counts.
struct Text {
  std::array<char, 136> letters;
  bool is_null;

  void Set(const char* text) {
    is_null = text == nullptr;
    if (!is_null) std::memcpy(letters.data(), text, strnlen(text, letters.size() - 1));
  }
  const char* get() const { return is_null ? nullptr : letters.data(); }
};

enum class State : uint8_t { kFree, kBeingWritten, kReady };

struct CounterDefinition {
  std::atomic<State> state;
  bool is_double;
  Text group;
  Text name;
  Text description;
};

struct HeapDefinition {
  std::atomic<State> state;
  Text name;
};

// Index zero is not used. Pages that are never touched cost nothing.
constinit std::array<CounterDefinition, wire::kMaxCounters + 1> counters{};
constinit std::array<HeapDefinition, wire::kMaxHeaps + 1> heaps{};
std::atomic<uint32_t> counters_reserved = 0;

template <typename Definition>
bool Claim(Definition& definition) {
  State expected = State::kFree;
  return definition.state.compare_exchange_strong(expected, State::kBeingWritten);
}

void SendCounter(uint32_t index) {
  const CounterDefinition& counter = counters[index];
  if (counter.state != State::kReady || !dowse_is_recording()) return;
  backend->event({EventType::kCounterDefinition, index, counter.is_double, counter.group.get(),
                  counter.name.get(), counter.description.get()});
}

void SendHeap(uint32_t index) {
  if (heaps[index].state != State::kReady || !dowse_is_recording()) return;
  backend->event(
      {.type = EventType::kHeapDefinition, .first = index, .name = heaps[index].name.get()});
}

}  // namespace

void SendDefinitions() {
  for (uint32_t index = 1; index <= counters_reserved; ++index) SendCounter(index);
  for (uint32_t index = 1; index < heaps.size() && heaps[index].state != State::kFree; ++index)
    SendHeap(index);
}

}  // namespace dowse::api

namespace api = dowse::api;

// The low half is the index. The pid in the high half keeps a forked child's ids apart.
dowse_counter dowse_counters_reserve(unsigned count) {
  uint32_t reserved = api::counters_reserved;
  do {
    if (count == 0 || count > dowse::wire::kMaxCounters - reserved) return 0;
  } while (!api::counters_reserved.compare_exchange_weak(reserved, reserved + count));
  return static_cast<uint64_t>(getpid()) << 32U | (reserved + 1);
}

void dowse_counter_define(dowse_counter id, int type, const char* group, const char* name,
                          const char* description) {
  const auto index = static_cast<uint32_t>(id);
  if (index == 0 || index > api::counters_reserved || !api::Claim(api::counters[index])) {
    if (dowse_is_recording()) api::backend->event({dowse::wire::EventType::kMisuse});
    return;
  }
  api::CounterDefinition& counter = api::counters[index];
  counter.is_double = type == DOWSE_COUNTER_DOUBLE;
  counter.group.Set(group);
  counter.name.Set(name);
  counter.description.Set(description);
  counter.state = api::State::kReady;
  api::SendCounter(index);
}

// Two threads that race may each get an index for one name. The collector merges them.
dowse_heap dowse_heap_register(const char* name) {
  for (uint32_t index = 1; name != nullptr && index < api::heaps.size(); ++index) {
    api::HeapDefinition& heap = api::heaps[index];
    if (api::Claim(heap)) {
      heap.name.Set(name);
      heap.state = api::State::kReady;
    } else if (heap.state != api::State::kReady ||
               std::strncmp(heap.name.get(), name, heap.name.letters.size() - 1) != 0) {
      continue;
    }
    api::SendHeap(index);
    return index;
  }
  return 0;
}
