#include "collector/sysprof_host.h"

#include <sys/epoll.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <utility>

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

SysprofHost::SysprofHost(Ledger& ledger, UniqueFd socket, int epoll)
    : ledger_(ledger), socket_(std::move(socket)) {
  const int yes = 1;
  setsockopt(socket_.get(), SOL_SOCKET, SO_PASSCRED, &yes, sizeof yes);
  epoll_event event{.events = EPOLLIN | EPOLLET};
  epoll_ctl(epoll, EPOLL_CTL_ADD, socket_.get(), &event);
}

void SysprofHost::TakeRequests() {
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

void SysprofHost::AnswerRequests(Roster& roster) {
  for (const pid_t pid : std::exchange(requests_, {})) SendRing(socket_.get(), Lend(pid, roster));
}

int SysprofHost::Lend(pid_t pid, Roster& roster) {
  const capture::ProcessId process = roster.FindOrExpect(pid);
  if (process == capture::ProcessId{}) return -1;
  const uint64_t bytes =
      std::min(kRingsPerBuffer * ledger_.options.ring_bytes, kLargestSysprofRing);
  auto ring = leases_.size() < kMostRings ? SysprofRing::Create(bytes) : nullptr;
  if (ring == nullptr) {
    losses_.set_broken_rings(losses_.broken_rings() + 1);
    return -1;
  }
  Guest& guest = guests_[process];
  if (guest == nullptr) guest = std::make_shared<SysprofGuest>(ledger_, process, pid);
  guest->NoteModules();
  leases_.push_back({std::move(ring), ++lease_count_, guest});
  return leases_.back().ring->fd();
}

void SysprofHost::Gather(uint64_t horizon) {
  horizon_order_ = OrderOf(horizon, /*is_free=*/false);
  const size_t sorted = waiting_.size();
  for (Lease& lease : leases_) {
    if (lease.has_known_writer) Read(lease);
  }
  std::erase_if(leases_, [](const Lease& lease) { return lease.is_over; });
  if (waiting_.size() != sorted) std::ranges::stable_sort(waiting_, {}, &Waiting::order);
}

void SysprofHost::Read(Lease& lease) {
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

bool SysprofHost::Accept(Lease& lease, const sysprof::Frame& frame) {
  const sysprof::layout::Header& header = frame.header;
  if (header.type == Type::kRingEnd) return lease.is_over = true;
  // All processes share one socket, so a ring can reach another than the one that asked for it.
  if (header.pid > 0 && header.pid != lease.guest->own_pid()) {
    const auto writer = std::ranges::find_if(
        guests_, [&](const auto& entry) { return entry.second->own_pid() == header.pid; });
    if (writer == guests_.end()) return false;
    // The other is then owed the writer's, which must not go when the writer does.
    const auto unused = std::ranges::find_if(leases_, [&](const Lease& other) {
      return other.guest == writer->second && !other.has_known_writer;
    });
    if (unused != leases_.end()) unused->guest = lease.guest;
    lease.guest = writer->second;
  }
  if (header.type != Type::kAllocation && header.type != Type::kCounterValues)
    return Book(frame, *lease.guest, lease.number);
  const Clock& clock = ledger_.clock;
  const uint64_t time = std::min(clock.TicksAt(clock.FromMonotonic(header.time_ns)), clock.Ticks());
  waiting_.push_back({OrderOf(time, /*is_free=*/false), lease.guest, lease.number, header,
                      std::string(frame.body)});
  return true;
}

uint64_t SysprofHost::BookUpTo(uint64_t order) {
  for (; !waiting_.empty() && waiting_[0].order <= horizon_order_; waiting_.pop_front()) {
    const Waiting& next = waiting_[0];
    if (next.order > order) return next.order;
    ledger_.books.AdvanceTo(ledger_.clock.Nanoseconds(next.order / 2));
    if (!Book({next.header, next.body}, *next.guest, next.writer))
      losses_.set_stray_frames(losses_.stray_frames() + 1);
  }
  return UINT64_MAX;
}

bool SysprofHost::Book(const sysprof::Frame& frame, SysprofGuest& guest, uint64_t writer) {
  const Type type = frame.header.type;
  const int64_t time_ns = ledger_.clock.FromMonotonic(frame.header.time_ns);
  if (sysprof::EventReader::Reads(type))
    return events_.Read(frame, {guest.process(), guest.EventThread(), time_ns, writer});
  if (type == Type::kJitMap) guest.NameCode(frame);
  if (type != Type::kSample && type != Type::kAllocation) return true;
  if (guest.is_closed() || !stack_frame_.Read(frame)) return false;
  if (type == Type::kSample) {
    guest.BookSample(stack_frame_, time_ns);
    losses_.set_unweighed_samples(losses_.unweighed_samples() + 1);
  } else if (!ledger_.options.ignores_heap) {
    guest.BookBlock(stack_frame_);
  }
  return true;
}

void SysprofHost::CloseEnded(const Roster& roster) {
  std::erase_if(guests_, [&](const auto& entry) {
    const auto& [process, guest] = entry;
    if (roster.Has(process) || std::ranges::count(waiting_, guest, &Waiting::guest) != 0)
      return false;
    guest->Close();
    return true;
  });
  if (ledger_.books.now_ns() < swept_ns_ + kSweepNanoseconds) return;
  swept_ns_ = ledger_.books.now_ns();
  // A forked child goes on writing to its parent's rings.
  std::erase_if(leases_, [this](Lease& lease) {
    if (!lease.guest->is_closed()) return false;
    Read(lease);
    return lease.is_over || !lease.ring->HasWriter();
  });
}

void SysprofHost::Flush() {
  for (const auto& [process, guest] : guests_) guest->Flush();
}

}  // namespace dowse::collector
