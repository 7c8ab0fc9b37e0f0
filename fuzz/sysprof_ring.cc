// A program that asks for a Sysprof ring, and writes anything into it.
#include <fuzzer/FuzzedDataProvider.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/socket.h>

#include <array>
#include <cstdlib>
#include <cstring>

#include "arch/pages.h"
#include "collector/sysprof/server.h"
#include "support/fake_process.h"

namespace dowse {
namespace {

namespace layout = sysprof::layout;

constexpr size_t kBodyBytes = 4 * wire::kMinRingBytes;

char* ReceiveRing(int socket) {
  char byte = 0;
  iovec part{&byte, 1};
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(int))> control{};
  msghdr reply{nullptr, 0, &part, 1, control.data(), control.size(), 0};
  if (recvmsg(socket, &reply, 0) != 1) abort();
  int number = -1;
  std::memcpy(&number, &control[CMSG_LEN(0)], sizeof number);
  const UniqueFd file(number);
  return static_cast<char*>(
      mmap(nullptr, kPageBytes + kBodyBytes, PROT_READ | PROT_WRITE, MAP_SHARED, number, 0));
}

void Fuzz(FuzzedDataProvider& input) {
  const collector::Options options{.ring_bytes = wire::kMinRingBytes};
  const collector::Clock clock(wire::ClockKind::kMonotonic);
  collector::FileTables tables(/*may_rotate=*/false);
  collector::Aggregator aggregator(tables.update, tables.tree, /*seed=*/1);
  const UniqueFd epoll(epoll_create1(0));
  std::array<int, 2> ends{};
  socketpair(AF_UNIX, SOCK_STREAM, 0, ends.data());
  const UniqueFd client(ends[1]);
  collector::ProcessTable processes(options, clock, aggregator, tables.modules, nullptr,
                                    epoll.get());
  collector::SysprofServer server(options, clock, tables, aggregator, UniqueFd(ends[0]),
                                  epoll.get());
  WriteAll(client.get(), layout::kRingRequest);
  server.TakeRequests();
  server.AnswerRequests(processes);
  char* ring = ReceiveRing(client.get());

  auto& positions = *reinterpret_cast<layout::RingHeader*>(ring);
  for (uint32_t written = 0; input.remaining_bytes() != 0;) {
    const auto choice = input.ConsumeIntegral<uint8_t>();
    std::string body = input.ConsumeRandomLengthString(4000);
    body.resize((body.size() + 7) / 8 * 8);
    const layout::Header header{static_cast<uint16_t>(sizeof header + body.size()), 0, -1,
                                input.ConsumeIntegral<int64_t>(), layout::Type(choice % 16)};
    if (choice < 0xf0) body.insert(0, reinterpret_cast<const char*>(&header), sizeof header);
    for (const char byte : body) ring[kPageBytes + written++ % kBodyBytes] = byte;
    positions.written = choice == 0xff ? input.ConsumeIntegral<uint32_t>() : written % kBodyBytes;
    server.Gather(clock.Ticks());
    server.CountUpTo(UINT64_MAX);
  }
  munmap(ring, kPageBytes + kBodyBytes);

  server.Flush();
  processes.Flush(tables.update);
  aggregator.Flush();
  static capture::ChunkEncoder encoder;
  const auto model = testing::ReadBytes(
      capture::FileHeader() + encoder.Encode({capture::ChunkKind::kStart, ""}) +
      encoder.Encode({capture::ChunkKind::kUpdate, tables.update.SerializeAsString()}));
  if (!model.ok() || model->integrity == capture::Integrity::kDamaged) abort();
}

}  // namespace
}  // namespace dowse

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  FuzzedDataProvider input(data, size);
  dowse::Fuzz(input);
  return 0;
}
