#include "daemon/perfetto/producer.h"

#include <poll.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <map>

#include "daemon/perfetto/session.h"

namespace dowse::daemon::perfetto {
namespace {

using std::chrono::milliseconds;
using std::chrono::steady_clock;

constexpr milliseconds kFirstRetry{100};
constexpr milliseconds kLongestRetry{30'000};
constexpr milliseconds kFollowPeriod{100};

// A snapshot of a running trace would else have no heap in it. Other flushes come by the clock, or
// just before the stop.
bool AsksForDump(const ipc::Command::Flush& flush) {
  constexpr uint64_t kReason = 0xf;
  constexpr uint64_t kClone = 3;
  return (flush.flags() & kReason) == kClone;
}

class Service {
 public:
  Service(const Producer::Host& host, Mailbox& mailbox) : host_(host), mailbox_(mailbox) {}

  void Run(const std::stop_token& stop) {
    while (!stop.stop_requested()) {
      if (link_ == nullptr && steady_clock::now() >= retry_at_) Connect();
      Serve();
    }
    is_leaving_ = true;
    StopAll();
    while (!ending_.empty()) Serve();
  }

 private:
  void Connect() {
    auto socket = ConnectToService(socket_name_);
    if (!socket.ok()) return RetryLater(socket.status());
    link_ = std::make_shared<Session::Link>(*std::move(socket));
  }

  void RetryLater(const Status& why) {
    if (std::exchange(complaint_, why) != why)
      (absl::IsUnavailable(why) ? host_.note : host_.warn)(MessageOf(why) + "; trying again");
    retry_at_ = steady_clock::now() + retry_delay_;
    retry_delay_ = std::min(2 * retry_delay_, kLongestRetry);
  }

  int MillisecondsToWait() const {
    if (!sessions_.empty() || !ending_.empty()) return kFollowPeriod.count();
    if (link_ != nullptr) return -1;
    return static_cast<int>(
        std::max(std::chrono::ceil<milliseconds>(retry_at_ - steady_clock::now()), {}).count());
  }

  void Serve() {
    std::array<pollfd, 2> waits{
        {{mailbox_.fd(), POLLIN, 0}, {link_ != nullptr ? link_->connection.fd() : -1, POLLIN, 0}}};
    poll(waits.data(), waits.size(), MillisecondsToWait());
    if (link_ != nullptr) Listen();
    for (const auto& [instance, session] : sessions_) session->Follow();
    for (const auto& session : ending_) session->Follow();
    mailbox_.RunAll();
    std::erase_if(ending_, [](const auto& session) { return session->is_over(); });
    if (link_ == nullptr || link_->connection.status().ok()) return;
    shutdown(link_->connection.fd(), SHUT_RDWR);
    RetryLater(link_->connection.status());
    link_.reset();
    StopAll();
  }

  void Listen() {
    const bool was_registered = link_->connection.is_registered();
    for (const ipc::Command& command : link_->connection.Receive()) Obey(command);
    if (was_registered || !link_->connection.is_registered()) return;
    host_.note("serving android.heapprofd to the traced on " + socket_name_);
    retry_delay_ = kFirstRetry;
    complaint_ = {};
  }

  void Obey(const ipc::Command& command) {
    if (command.has_shared_memory()) {
      link_->buffer.Map(link_->connection.TakeDescriptor(),
                        size_t{command.shared_memory().page_kib()} << 10U);
    }
    if (command.has_setup()) SessionFor(command.setup());
    if (command.has_start() && !is_leaving_) {
      const size_t running = std::ranges::count_if(
          sessions_, [](const auto& entry) { return entry.second->is_recording(); });
      SessionFor(command.start()).Start(running >= Producer::kMostSessions);
    }
    if (command.has_flush()) Flush(command.flush());
    if (command.has_stop()) {
      SessionFor(command.stop()).Stop();
      ending_.push_back(std::move(sessions_.extract(command.stop().instance()).mapped()));
    }
  }

  Session& SessionFor(const ipc::Command::Source& source) {
    std::shared_ptr<Session>& session = sessions_[source.instance()];
    if (session == nullptr) session = std::make_shared<Session>(link_, source, host_, mailbox_);
    return *session;
  }

  void Flush(const ipc::Command::Flush& flush) {
    const std::shared_ptr<void> token(
        nullptr, [&mailbox = mailbox_, link = link_, id = flush.request()](void*) {
          mailbox.Post([=] { link->buffer.Commit(id); });
        });
    for (const uint64_t instance : flush.instances()) {
      if (const auto found = sessions_.find(instance); found != sessions_.end())
        found->second->Flush(AsksForDump(flush), token);
    }
  }

  void StopAll() {
    for (auto& [instance, session] : std::exchange(sessions_, {})) {
      session->Stop();
      ending_.push_back(std::move(session));
    }
  }

  const Producer::Host& host_;
  Mailbox& mailbox_;
  const std::string socket_name_ = ProducerSocketName();
  std::shared_ptr<Session::Link> link_;
  std::map<uint64_t, std::shared_ptr<Session>> sessions_;
  std::vector<std::shared_ptr<Session>> ending_;
  steady_clock::time_point retry_at_;
  milliseconds retry_delay_ = kFirstRetry;
  Status complaint_;
  bool is_leaving_ = false;
};

}  // namespace

Producer::Producer(Host host) : host_(std::move(host)) {
  thread_ = std::jthread([this](const std::stop_token& stop) {
    const Status status = Attempt([&] { Service(host_, mailbox_).Run(stop); });
    if (!status.ok()) host_.warn("traced is no longer served: " + MessageOf(status));
  });
}

Producer::~Producer() {
  thread_.request_stop();
  mailbox_.Post([] {});
}

}  // namespace dowse::daemon::perfetto
