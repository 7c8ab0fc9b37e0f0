#include "daemon/perfetto/shared_buffer.h"

#include <poll.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstring>

namespace dowse::daemon::perfetto {
namespace {

struct PageHeader {
  uint32_t state;
  uint32_t spare;
  uint32_t chunk;
  uint16_t writer;
  uint16_t fragments : 10;
  uint16_t continues : 1;
  uint16_t goes_on : 1;
};
static_assert(sizeof(PageHeader) == 16);

constexpr uint32_t kOneCompleteChunk = 0x10000003;
constexpr uint16_t kMostFragments = 1023;
constexpr uint16_t kLastWriter = 32767;
constexpr size_t kLengthBytes = 3;  // A varint, padded.
constexpr size_t kLargestPage = 64 << 10;
constexpr int kChunksInCommit = 16;
constexpr std::chrono::seconds kLongestStall{30};

std::atomic_ref<uint32_t> StateOf(char* page) {
  return std::atomic_ref(reinterpret_cast<PageHeader*>(page)->state);
}

}  // namespace

SharedBuffer::~SharedBuffer() {
  if (!memory_.empty()) munmap(memory_.data(), memory_.size());
}

void SharedBuffer::Map(const UniqueFd& file, size_t page_bytes) {
  struct stat status {};
  if (!memory_.empty() || fstat(file.get(), &status) != 0 || page_bytes == 0 ||
      page_bytes > kLargestPage || std::cmp_less(status.st_size, page_bytes))
    return connection_.Fail(Error("the memory that traced shares makes no sense"));
  void* start = mmap(nullptr, status.st_size, PROT_READ | PROT_WRITE, MAP_SHARED, file.get(), 0);
  if (start == MAP_FAILED) return connection_.Fail(SystemError("cannot map traced's memory"));
  memory_ = {static_cast<char*>(start), static_cast<size_t>(status.st_size)};
  page_bytes_ = page_bytes;
}

SharedBuffer::Writer SharedBuffer::Open(uint32_t buffer) {
  last_writer_ = last_writer_ % kLastWriter + 1;
  ipc::RegisterTraceWriter registration;
  registration.set_writer(last_writer_);
  registration.set_buffer(buffer);
  connection_.Call(registration);
  return {last_writer_, buffer};
}

void SharedBuffer::Close(const Writer& writer) {
  ipc::UnregisterTraceWriter farewell;
  farewell.set_writer(writer.id);
  connection_.Call(farewell);
}

void SharedBuffer::Write(Writer& writer, std::string_view packet) {
  const size_t capacity = page_bytes_ - sizeof(PageHeader);
  while (!packet.empty()) {
    if (writer.bytes.size() + kLengthBytes >= capacity || writer.fragments == kMostFragments)
      EndChunk(writer);
    const size_t length = std::min(packet.size(), capacity - writer.bytes.size() - kLengthBytes);
    writer.bytes += {static_cast<char>(length | 0x80U), static_cast<char>(length >> 7U | 0x80U),
                     static_cast<char>(length >> 14U)};
    writer.bytes += packet.substr(0, length);
    ++writer.fragments;
    packet.remove_prefix(length);
    if (!packet.empty()) EndChunk(writer, /*goes_on=*/true);
  }
}

void SharedBuffer::EndChunk(Writer& writer, bool goes_on) {
  if (writer.fragments == 0) return;
  if (char* page = AwaitFreePage()) {
    const PageHeader header{0,      0, writer.chunk, writer.id, writer.fragments, writer.continues,
                            goes_on};
    constexpr size_t kSkipped = offsetof(PageHeader, chunk);
    std::memcpy(page + kSkipped, &header.chunk, sizeof header - kSkipped);
    std::ranges::copy(writer.bytes, page + sizeof header);
    StateOf(page).store(kOneCompleteChunk, std::memory_order_release);
    ipc::CommitData::Chunk& chunk = *uncommitted_.add_chunks();
    chunk.set_page((page - memory_.data()) / page_bytes_);
    chunk.set_chunk(0);
    chunk.set_buffer(writer.buffer);
  }
  ++writer.chunk;
  writer.fragments = 0;
  writer.continues = goes_on;
  writer.bytes.clear();
  if (uncommitted_.chunks_size() == kChunksInCommit) Commit();
}

// Nothing announces that a page has been freed.
char* SharedBuffer::AwaitFreePage() {
  if (memory_.empty()) connection_.Fail(Error("traced has shared no memory"));
  const auto deadline = std::chrono::steady_clock::now() + kLongestStall;
  while (connection_.status().ok()) {
    for (size_t left = page_count(); left != 0; --left) {
      char* page = memory_.data() + next_page_++ % page_count() * page_bytes_;
      if (StateOf(page).load(std::memory_order_acquire) == 0) return page;
    }
    Commit();
    if (pollfd hang_up{connection_.fd(), POLLRDHUP, 0}; poll(&hang_up, 1, 1) > 0)
      connection_.Fail(Error("traced has gone"));
    if (std::chrono::steady_clock::now() > deadline)
      connection_.Fail(Error("traced has taken no data for {} s", kLongestStall.count()));
  }
  return nullptr;
}

void SharedBuffer::Commit(uint64_t flush) {
  if (flush != 0) uncommitted_.set_flush(flush);
  if (flush != 0 || !uncommitted_.chunks().empty()) connection_.Call(uncommitted_);
  uncommitted_.Clear();
}

}  // namespace dowse::daemon::perfetto
