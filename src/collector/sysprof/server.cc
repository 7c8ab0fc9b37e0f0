#include "collector/sysprof/server.h"

#include <sys/epoll.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <utility>

#include "collector/rings/record_order.h"

namespace dowse::collector {
namespace {

using sysprof::layout::Type;

constexpr size_t kMostRings = 4096;
constexpr size_t kMostRequestsAtOnce = 256;
constexpr uint64_t kSweepNanoseconds = 200'000'000;

// These writers cannot wait for us, and their frames are larger than our records.
constexpr uint64_t kRingsPerBuffer = 4;
constexpr uint64_t kLargestSysprofRing = 1 << 30;

template <typename T>
struct ControlMessage {
  std::array<char, sysprof::layout::kRingRequest.size()> data{};
  iovec part{data.data(), data.size()};
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(T))> control{};
  msghdr message{nullptr, 0, &part, 1, control.data(), control.size(), 0};
};

// Without a descriptor it is a refusal.
void SendRing(int socket, int ring) {
  ControlMessage<int> reply;
  reply.part.iov_len = 1;
  cmsghdr& rights = *CMSG_FIRSTHDR(&reply.message);
  rights.cmsg_len = CMSG_LEN(sizeof ring);
  rights.cmsg_level = SOL_SOCKET;
  rights.cmsg_type = SCM_RIGHTS;
  std::memcpy(CMSG_DATA(&rights), &ring, sizeof ring);
  if (ring < 0) reply.message.msg_controllen = 0;
  sendmsg(socket, &reply.message, MSG_DONTWAIT | MSG_NOSIGNAL);
}

}  // namespace

SysprofServer::SysprofServer(const Options& options, const Clock& clock, FileTables& tables,
                             Aggregator& aggregator, UniqueFd socket, int epoll)
    : options_(options),
      clock_(clock),
      tables_(tables),
      aggregator_(aggregator),
      socket_(std::move(socket)) {
  const int yes = 1;
  setsockopt(socket_.get(), SOL_SOCKET, SO_PASSCRED, &yes, sizeof yes);
  epoll_event event{.events = EPOLLIN | EPOLLET};
  epoll_ctl(epoll, EPOLL_CTL_ADD, socket_.get(), &event);
}

void SysprofServer::TakeRequests() {
  // Any process that has asked may get any ring. If it has written, its request is among these.
  for (Lease& lease : leases_)
    lease.has_known_writer = lease.has_known_writer || lease.ring->HasNews();
  for (size_t left = kMostRequestsAtOnce; left != 0; --left) {
    ControlMessage<ucred> request;
    if (recvmsg(socket_.get(), &request.message, MSG_DONTWAIT | MSG_CMSG_CLOEXEC) <= 0) return;
    const cmsghdr* credentials = CMSG_FIRSTHDR(&request.message);
    if (credentials == nullptr || credentials->cmsg_type != SCM_CREDENTIALS ||
        !std::ranges::equal(request.data, sysprof::layout::kRingRequest))
      continue;
    ucred sender{};
    std::memcpy(&sender, CMSG_DATA(credentials), sizeof sender);
    requests_.push_back(sender.pid);
  }
}

void SysprofServer::AnswerRequests(ProcessTable& processes) {
  for (const pid_t pid : std::exchange(requests_, {}))
    SendRing(socket_.get(), Lend(pid, processes));
}

int SysprofServer::Lend(pid_t pid, ProcessTable& processes) {
  const capture::ProcessId process = processes.FindOrExpect(pid);
  if (process == capture::ProcessId{}) return -1;
  const uint64_t bytes = std::min(kRingsPerBuffer * options_.ring_bytes, kLargestSysprofRing);
  auto ring = leases_.size() < kMostRings ? SysprofRing::Create(bytes) : nullptr;
  if (ring == nullptr) {
    losses_.set_broken_rings(losses_.broken_rings() + 1);
    return -1;
  }
  Client& client = clients_[process];
  if (client == nullptr)
    client = std::make_shared<SysprofClient>(process, pid, options_, clock_, tables_, aggregator_);
  client->NoteModules();
  leases_.push_back({std::move(ring), ++lease_count_, client});
  return leases_.back().ring->fd();
}

void SysprofServer::Gather(uint64_t horizon) {
  horizon_order_ = OrderOf(horizon, /*is_free=*/false);
  const size_t sorted = waiting_.size();
  for (Lease& lease : leases_) {
    if (lease.has_known_writer) Read(lease);
  }
  std::erase_if(leases_, [](const Lease& lease) { return lease.is_over; });
  if (waiting_.size() != sorted) std::ranges::stable_sort(waiting_, {}, &Waiting::order);
}

void SysprofServer::Read(Lease& lease) {
  bool is_sound = lease.ring->Take(bytes_);
  for (std::string_view rest = bytes_; is_sound && !rest.empty() && !lease.is_over;) {
    const auto frame = sysprof::TakeFrame(rest);
    is_sound = frame.has_value();
    if (frame && !Accept(lease, *frame)) losses_.set_stray_frames(losses_.stray_frames() + 1);
  }
  if (lease.ring->was_nearly_full() && !std::exchange(lease.was_counted_as_filled, true))
    losses_.set_filled_rings(losses_.filled_rings() + 1);
  if (is_sound) return;
  lease.is_over = true;
  losses_.set_broken_rings(losses_.broken_rings() + 1);
}

bool SysprofServer::Accept(Lease& lease, const sysprof::Frame& frame) {
  const sysprof::layout::Header& header = frame.header;
  if (header.type == Type::kRingEnd) return lease.is_over = true;
  // All processes share one socket, so a ring can reach another than the one that asked for it.
  if (header.pid > 0 && header.pid != lease.client->own_pid()) {
    const auto writer = std::ranges::find_if(
        clients_, [&](const auto& entry) { return entry.second->own_pid() == header.pid; });
    if (writer == clients_.end()) return false;
    // The other is then owed the writer's, which must not go when the writer does.
    const auto unused = std::ranges::find_if(leases_, [&](const Lease& other) {
      return other.client == writer->second && !other.has_known_writer;
    });
    if (unused != leases_.end()) unused->client = lease.client;
    lease.client = writer->second;
  }
  if (header.type != Type::kAllocation && header.type != Type::kCounterValues)
    return Count(frame, *lease.client, lease.number);
  const uint64_t time =
      std::min(clock_.TicksAt(clock_.FromMonotonic(header.time_ns)), clock_.Ticks());
  waiting_.push_back({OrderOf(time, /*is_free=*/false), lease.client, lease.number, header,
                      std::string(frame.body)});
  return true;
}

uint64_t SysprofServer::CountUpTo(uint64_t order) {
  for (; !waiting_.empty() && waiting_[0].order <= horizon_order_; waiting_.pop_front()) {
    const Waiting& next = waiting_[0];
    if (next.order > order) return next.order;
    aggregator_.AdvanceTo(clock_.Nanoseconds(TimeOfOrder(next.order)));
    if (!Count({next.header, next.body}, *next.client, next.writer))
      losses_.set_stray_frames(losses_.stray_frames() + 1);
  }
  return UINT64_MAX;
}

bool SysprofServer::Count(const sysprof::Frame& frame, SysprofClient& client, uint64_t writer) {
  const Type type = frame.header.type;
  const int64_t time_ns = clock_.FromMonotonic(frame.header.time_ns);
  if (sysprof::EventReader::Reads(type))
    return events_.Read(frame, {client.process(), client.EventThread(), time_ns, writer});
  if (type == Type::kJitMap) client.NameCode(frame);
  if (type != Type::kSample && type != Type::kAllocation) return true;
  if (client.is_closed() || !stack_frame_.Read(frame)) return false;
  if (type == Type::kSample) {
    client.CountSample(stack_frame_, time_ns);
    losses_.set_unweighed_samples(losses_.unweighed_samples() + 1);
  } else if (!options_.ignores_heap) {
    client.CountBlock(stack_frame_);
  }
  return true;
}

void SysprofServer::CloseEnded(const ProcessTable& processes) {
  std::erase_if(clients_, [&](const auto& entry) {
    const auto& [process, client] = entry;
    if (processes.Has(process) || std::ranges::count(waiting_, client, &Waiting::client) != 0)
      return false;
    client->Close();
    return true;
  });
  if (aggregator_.now_ns() < swept_ns_ + kSweepNanoseconds) return;
  swept_ns_ = aggregator_.now_ns();
  // A forked child goes on writing to its parent's rings.
  std::erase_if(leases_, [this](Lease& lease) {
    if (!lease.client->is_closed()) return false;
    Read(lease);
    return lease.is_over || !lease.ring->HasWriter();
  });
}

void SysprofServer::Flush() {
  for (const auto& [process, client] : clients_) client->Flush();
}

}  // namespace dowse::collector
