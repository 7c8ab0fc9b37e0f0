// The calls that only matter during a recording. They check their arguments and pass them on.
#include <dowse/dowse.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cerrno>
#include <ctime>

#include "api/connection.h"
#include "api/sysprof_client.h"

int dowse_recording_flag = 0;

namespace dowse::api {

const wire::Backend* backend = nullptr;

namespace {

using wire::EventType;

constexpr uint64_t kLargestFile = 256 << 20;

constinit wire::Client client{&dowse_recording_flag, SendDefinitions};
int flag_beside_sysprof = 0;
std::atomic<uint64_t> files_embedded = 0;
std::atomic<uintptr_t> addresses_made_up = 0;

// This library is initialised before libc, so `environ` may still be null.
[[gnu::constructor(101)]] void Connect(int /*argc*/, char** /*argv*/, char** environment) {
  // The loader chooses the first agent: a preloaded one, or else this library's own.
  backend = dowse_agent_backend();
  backend->connect(&client);
  if (dowse_is_recording()) return;
  if (const auto* tee = ConnectToSysprof(environment, *backend, flag_beside_sysprof)) {
    client.recording_flag = &flag_beside_sysprof;
    backend = tee;
    dowse_recording_flag = 1;
  }
}

void NoteMisuse() { backend->event({EventType::kMisuse}); }

// `read` is given an offset and sets a pointer. It returns the bytes there: zero at the end, and
// less on failure.
template <typename Read>
void Embed(const char* name, Read read) {
  wire::Event part{.type = EventType::kFilePart, .first = ++files_embedded, .name = name};
  ssize_t bytes = 0;
  while ((bytes = read(part.second, part.payload)) > 0 && part.second < kLargestFile) {
    part.payload_bytes = bytes;
    backend->event(part);
    part.second += bytes;
  }
  // The last part's offset is needed to tell whether any was lost.
  part.payload_bytes = 0;
  backend->event(part);
  part.second = bytes == 0 ? wire::kFileComplete : wire::kFileFailed;
  backend->event(part);
}

}  // namespace
}  // namespace dowse::api

using dowse::api::backend;
using dowse::api::NoteMisuse;
using dowse::wire::EventType;

int64_t dowse_now() {
  timespec now{};
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * 1'000'000'000 + now.tv_nsec;
}

uint64_t dowse_span_clock() { return backend->ticks(); }

void dowse_span_record(uint64_t start, const char* group, const char* name, const char* message) {
  if (dowse_is_recording()) backend->span(start, group, name, message);
}

void dowse_mark(int64_t start, int64_t duration, const char* group, const char* name,
                const char* message) {
  if (!dowse_is_recording()) return;
  backend->event({EventType::kMark, static_cast<uint64_t>(start), static_cast<uint64_t>(duration),
                  group, name, message});
}

void dowse_log(int severity, const char* domain, const char* message) {
  if (!dowse_is_recording()) return;
  if (message == nullptr) return NoteMisuse();
  backend->event({EventType::kLog, static_cast<uint64_t>(severity), 0, domain, "", message});
}

void dowse_metadata(const char* key, const char* value) {
  if (!dowse_is_recording()) return;
  if (value == nullptr) return NoteMisuse();
  backend->event({.type = EventType::kMetadata, .name = key, .message = value});
}

void dowse_embed(const char* name, const void* data, size_t size) {
  if (!dowse_is_recording()) return;
  if (data == nullptr && size != 0) return NoteMisuse();
  dowse::api::Embed(name, [=](uint64_t offset, const void*& part) {
    part = static_cast<const char*>(data) + offset;
    return static_cast<ssize_t>(std::min(size - offset, dowse::wire::kMaxPayloadBytes));
  });
}

void dowse_embed_fd(const char* name, int fd) {
  if (!dowse_is_recording()) return;
  const int callers_errno = errno;
  std::array<char, 2048> buffer;
  dowse::api::Embed(name, [&](uint64_t offset, const void*& part) {
    part = buffer.data();
    ssize_t bytes = 0;
    do {
      bytes = pread(fd, buffer.data(), buffer.size(), static_cast<off_t>(offset));
      if (bytes < 0 && errno == ESPIPE) bytes = read(fd, buffer.data(), buffer.size());
    } while (bytes < 0 && errno == EINTR);
    return bytes;
  });
  errno = callers_errno;
}

void dowse_counters_set(const dowse_counter* ids, const dowse_counter_value* values, size_t count) {
  if (!dowse_is_recording()) return;
  if (count != 0 && (ids == nullptr || values == nullptr)) return NoteMisuse();
  struct Pair {
    uint64_t index;
    dowse_counter_value value;
  };
  std::array<Pair, 64> pairs;
  for (size_t done = 0; done < count; done += pairs.size()) {
    const size_t batch = std::min(count - done, pairs.size());
    for (size_t i = 0; i < batch; ++i)
      pairs[i] = {static_cast<uint32_t>(ids[done + i]), values[done + i]};
    backend->event({.type = EventType::kCounterValues,
                    .payload = pairs.data(),
                    .payload_bytes = batch * sizeof(Pair)});
  }
}

void dowse_name_code(const void* start, size_t size, const char* name) {
  if (!dowse_is_recording()) return;
  if (name == nullptr || start == nullptr) return NoteMisuse();
  backend->event({.type = EventType::kCodeName,
                  .first = reinterpret_cast<uintptr_t>(start),
                  .second = size,
                  .message = name});
}

uintptr_t dowse_synthetic_address(const char* name) {
  const uintptr_t address = dowse::api::kSyntheticAddresses + ++dowse::api::addresses_made_up;
  dowse_name_code(reinterpret_cast<void*>(address), 1, name);
  return address;
}

void dowse_sample(int64_t time, int64_t duration, const uintptr_t* stack, size_t depth) {
  if (!dowse_is_recording()) return;
  if (stack == nullptr || duration < 0) return NoteMisuse();
  backend->sample(time, duration, stack, depth);
}

// The frame that these two pass on must outlive the call, so it may not be a tail call.
void dowse_heap_allocated(dowse_heap heap, uint64_t id, size_t size) {
  if (!dowse_is_recording()) return;
  backend->allocate(heap, id, size, nullptr, nullptr, dowse::arch::ThisFrame());
  dowse::arch::KeepThisFrame();
}

void dowse_heap_allocated_from(dowse_heap heap, uint64_t id, size_t size, dowse_backtrace backtrace,
                               void* context) {
  if (!dowse_is_recording()) return;
  backend->allocate(heap, id, size, backtrace, context, dowse::arch::ThisFrame());
  dowse::arch::KeepThisFrame();
}

void dowse_heap_freed(dowse_heap heap, uint64_t id) {
  if (dowse_is_recording()) backend->free(heap, id);
}

dowse_label dowse_label_begin(const char* key, const char* value) {
  return dowse_is_recording() ? backend->begin_label(key, value) : 0;
}

void dowse_label_end(dowse_label label) {
  if (label != 0 && dowse_is_recording()) backend->end_label(label);
}
