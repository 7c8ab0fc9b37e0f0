// Passes packets to traced through the memory that it shares with a producer.
//
// Each page holds one chunk. Packets are encoded whole, so no chunk ever needs a later patch.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "daemon/perfetto/connection.h"

namespace dowse::daemon::perfetto {

class SharedBuffer {
 public:
  // One sequence of packets, with the chunk that it is filling.
  struct Writer {
    uint16_t id = 0;
    uint32_t buffer = 0;
    uint32_t chunk = 0;
    uint16_t fragments = 0;
    bool continues = false;  // The first fragment is the rest of a packet.
    std::string bytes;
  };

  // Every failure here is the connection's.
  explicit SharedBuffer(Connection& connection) : connection_(connection) {}
  SharedBuffer(const SharedBuffer&) = delete;
  SharedBuffer& operator=(const SharedBuffer&) = delete;
  ~SharedBuffer();

  void Map(const UniqueFd& file, size_t page_bytes);

  Writer Open(uint32_t buffer);
  void Close(const Writer& writer);

  // These two wait while the memory is full.
  void Write(Writer& writer, std::string_view packet);
  void EndChunk(Writer& writer, bool goes_on = false);

  // Hands over the chunks that have ended, and acknowledges `flush` unless it is zero.
  void Commit(uint64_t flush = 0);

 private:
  char* AwaitFreePage();
  size_t page_count() const { return memory_.size() / page_bytes_; }

  Connection& connection_;
  std::span<char> memory_;
  size_t page_bytes_ = 4096;
  size_t next_page_ = 0;
  uint16_t last_writer_ = 0;
  ipc::CommitData uncommitted_;
};

}  // namespace dowse::daemon::perfetto
