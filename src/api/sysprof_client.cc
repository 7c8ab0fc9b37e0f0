#include "api/sysprof_client.h"

#include <dowse/dowse.h>
#include <sys/auxv.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cstring>
#include <span>

#include "api/connection.h"
#include "api/sysprof_rings.h"
#include "arch/system_call.h"
#include "wire/records.h"

namespace dowse::api {
namespace {

namespace layout = wire::sysprof;
using layout::Field;
using wire::EventType;

constexpr size_t kDeepestSysprofStack = 128;

const wire::Backend* next_backend = nullptr;
const int* next_flag = nullptr;
uint64_t first_pid = 0;  // Names of code outlive a fork.

bool IsAttached() { return __atomic_load_n(next_flag, __ATOMIC_ACQUIRE) != 0; }
int32_t OwnTid() { return static_cast<int32_t>(arch::SystemCall(SYS_gettid)); }

std::string_view Cut(const char* text) {
  return text != nullptr ? std::string_view(text, strnlen(text, wire::kMaxMessageBytes)) : "";
}

template <typename Body>
void Write(const Body& body, int64_t time_ns, std::string_view rest,
           SysprofOrder order = SysprofOrder::kAny) {
  WriteSysprofFrame(Body::kType, time_ns, order, {BytesOf(body), rest});
}

// Sysprof's ids of counters and of code are shared by all processes, and its own begin at one.
uint32_t CounterId(uint64_t index) { return (ThisSysprofProcess().pid % 2047 + 1) << 13U | index; }

uint64_t CodeId(uint64_t address) {
  const uint64_t number = address - kSyntheticAddresses;
  return number < 1U << 20U ? layout::kJitAddresses | (first_pid % 4095 + 1) << 20U | number
                            : address;
}

void WriteFilePart(const wire::Event& event) {
  const bool is_last = event.second == wire::kFileComplete;
  if (event.payload_bytes == 0 && !is_last) return;
  Write(layout::FileChunk{is_last, static_cast<uint16_t>(event.payload_bytes),
                          Field<256>(Cut(event.name))},
        dowse_now(), {static_cast<const char*>(event.payload), event.payload_bytes},
        SysprofOrder::kStrict);
}

void WriteCounterDefinition(const wire::Event& event) {
  layout::Counter counter{Field<32>(Cut(event.group)), Field<32>(Cut(event.name)),
                          Field<52>(Cut(event.message))};
  counter.id = CounterId(event.first);
  counter.is_double = event.second != 0 ? 1 : 0;
  Write(layout::CounterDefinitions{1}, dowse_now(), BytesOf(counter), SysprofOrder::kStrict);
}

void WriteCounterValues(const wire::Event& event) {
  // A forked child's counters have ids of their own.
  if (!ThisSysprofProcess().has_definitions) {
    SendDefinitions();
    ThisSysprofProcess().has_definitions = true;
  }
  using Pair = std::array<int64_t, 2>;
  std::span pairs(static_cast<const Pair*>(event.payload), event.payload_bytes / sizeof(Pair));
  while (!pairs.empty()) {
    layout::CounterGroup group{};
    for (size_t slot = 0; slot < group.ids.size() && !pairs.empty(); pairs = pairs.subspan(1)) {
      const auto [index, value] = pairs[0];
      if (index == 0 || index > wire::kMaxCounters) continue;
      group.ids[slot] = CounterId(index);
      group.values[slot++] = value;
    }
    Write(layout::CounterValues{1}, dowse_now(), BytesOf(group), SysprofOrder::kStrict);
  }
}

// Sysprof has names for made-up addresses only, and none for ranges.
void WriteCodeName(const wire::Event& event) {
  const uint64_t id = CodeId(event.first);
  if (id == event.first) return;
  WriteSysprofFrame(layout::Type::kJitMap, dowse_now(), SysprofOrder::kStrict,
                    {BytesOf(layout::JitMap{1}), BytesOf(id), Cut(event.message)});
}

void TeeEvent(const wire::Event& event) {
  if (IsAttached()) next_backend->event(event);
  switch (event.type) {
    case EventType::kMark:
      return Write(layout::Mark{std::max<int64_t>(static_cast<int64_t>(event.second), 0),
                                Field<24>(Cut(event.group)), Field<40>(Cut(event.name))},
                   static_cast<int64_t>(event.first), Cut(event.message));
    case EventType::kLog: {
      const int severity =
          std::clamp<int>(static_cast<int>(event.first), DOWSE_DEBUG, DOWSE_CRITICAL);
      return Write(layout::Log{layout::kLogLevels[severity], {}, Field<32>(Cut(event.group))},
                   dowse_now(), Cut(event.message));
    }
    case EventType::kMetadata:
      return Write(layout::Metadata{Field<40>(Cut(event.name))}, dowse_now(), Cut(event.message));
    case EventType::kFilePart:
      return WriteFilePart(event);
    case EventType::kCounterDefinition:
      return WriteCounterDefinition(event);
    case EventType::kCounterValues:
      return WriteCounterValues(event);
    case EventType::kCodeName:
      return WriteCodeName(event);
    default:
      return;
  }
}

void TeeSpan(uint64_t start, const char* group, const char* name, const char* message) {
  TeeEvent({EventType::kMark, start, dowse_now() - start, group, name, message});
}

template <typename Body>
void WriteWithStack(Body body, int64_t time_ns, std::span<const uintptr_t> addresses) {
  std::array<uint64_t, kDeepestSysprofStack + 1> stack{layout::kUserContext};
  addresses = addresses.first(std::min(addresses.size(), kDeepestSysprofStack));
  std::ranges::transform(addresses, stack.begin() + 1, CodeId);
  body.depth = addresses.size() + 1;
  body.tid = OwnTid();
  Write(body, time_ns, {reinterpret_cast<const char*>(stack.data()), body.depth * sizeof stack[0]});
}

void TeeSample(int64_t time, int64_t duration, const uintptr_t* stack, size_t depth) {
  if (IsAttached()) next_backend->sample(time, duration, stack, depth);
  WriteWithStack(layout::Sample{}, time, {stack, depth});
}

// Sysprof knows one heap, in which no block is at zero or empty.
uint64_t AddressOf(uint32_t heap, uint64_t id) { return id ^ (uint64_t{heap} << 54U); }

void TeeAllocation(uint32_t heap, uint64_t id, size_t size, wire::Backtrace backtrace,
                   void* context, arch::HookFrame frame) {
  if (IsAttached()) next_backend->allocate(heap, id, size, backtrace, context, frame);
  if (size == 0) return;
  // Without a collector to unwind, only the caller is known.
  std::array<uintptr_t, kDeepestSysprofStack> stack{arch::CallerOf(frame).pc};
  const size_t depth = backtrace != nullptr ? backtrace(stack.data(), stack.size(), context) : 1;
  WriteWithStack(layout::Allocation{AddressOf(heap, id), static_cast<int64_t>(size)}, dowse_now(),
                 {stack.data(), std::min(depth, stack.size())});
}

void TeeFree(uint32_t heap, uint64_t id) {
  if (IsAttached()) next_backend->free(heap, id);
  Write(layout::Allocation{AddressOf(heap, id), 0, OwnTid()}, dowse_now(), {});
}

constexpr wire::Backend kTee{sizeof(wire::Backend),
                             nullptr,
                             [] { return static_cast<uint64_t>(dowse_now()); },
                             TeeSpan,
                             TeeEvent,
                             TeeSample,
                             TeeAllocation,
                             TeeFree,
                             [](const char* key, const char* value) {
                               return IsAttached() ? next_backend->begin_label(key, value) : 0;
                             },
                             [](uint32_t label) {
                               if (IsAttached()) next_backend->end_label(label);
                             }};

int OfferedSocket(char** environment) {
  int socket = -1;
  for (; environment != nullptr && *environment != nullptr; ++environment) {
    std::string_view entry = *environment;
    if (!entry.starts_with(layout::kControlVariable)) continue;
    entry.remove_prefix(layout::kControlVariable.size());
    if (entry.starts_with('=')) std::from_chars(entry.begin() + 1, entry.end(), socket);
  }
  return socket;
}

}  // namespace

const wire::Backend* ConnectToSysprof(char** environment, const wire::Backend& agent,
                                      const int& agent_flag) {
  const int socket = OfferedSocket(environment);
  if (socket < 0 || getauxval(AT_SECURE) != 0 || !OpenSysprofRings(socket)) return nullptr;
  next_backend = &agent;
  next_flag = &agent_flag;
  first_pid = ThisSysprofProcess().pid;
  ThisSysprofProcess().has_definitions = true;
  return &kTee;
}

}  // namespace dowse::api
