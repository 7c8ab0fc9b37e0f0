#include "daemon/daemon.h"

#include <fcntl.h>
#include <malloc.h>
#include <sys/stat.h>

#include <algorithm>
#include <atomic>
#include <cctype>
#include <chrono>
#include <cmath>
#include <map>
#include <mutex>

#include "base/mailbox.h"
#include "base/signals.h"
#include "base/text.h"
#include "daemon/clients.h"
#include "daemon/perfetto/producer.h"
#include "daemon/sockets.h"
#include "daemon/startup_server.h"
#include "daemon/store.h"
#include "recording/attached_recording.h"

namespace dowse::daemon {
namespace {

using collector::GuardrailPolicy;
using recording::AttachedRecording;
using recording::Plan;

constexpr size_t kMostRecordings = 64;
constexpr long kMostRecordingsPerUser = 16;
constexpr int kTickMilliseconds = 1000;
constexpr uint64_t kUsualPushPeriod = 60'000'000'000;

// The answer to one request. It is sent when the last of those who work on it lets go.
struct Reply {
  Json json{{"recordings", Json::array()}, {"warnings", Json::array()}};
  size_t missing_dumps = 0;
};
using SharedReply = std::shared_ptr<Reply>;

struct Entry {
  uint32_t id;
  std::string name;
  uid_t owner;
  std::shared_ptr<AttachedRecording> recording;
  std::string state = "starting";
  std::vector<SharedReply> stoppers;
  SharedReply refusal;  // Of a start that failed. It is sent once the recording is off the list.
};

std::string DefaultName(const recording::Rule& rule) {
  std::string name = "all";
  if (!rule.pids.empty()) name = fmt::format("pid-{}", rule.pids[0]);
  if (!rule.executables.empty()) name = BaseName(rule.executables[0]);
  if (!rule.names.empty()) name = BaseName(rule.names[0]);
  std::erase_if(name, [](unsigned char letter) {
    return std::isalnum(letter) == 0 && letter != '-' && letter != '_';
  });
  return (name.empty() || std::isalpha(name[0]) == 0 ? "r" : "") + name.substr(0, 60);
}

void Report(const Json& recording, Reply& reply) {
  reply.json["recordings"].push_back(recording);
  const std::string file = recording.at("file");
  if (!file.empty() && access(file.c_str(), F_OK) != 0)
    reply.json["warnings"].push_back(file + " was moved or deleted while it was written");
}

// A file in which no part could begin.
void RemoveIfEmpty(const std::string& path) {
  if (struct stat status{}; lstat(path.c_str(), &status) == 0 && status.st_size == 0)
    unlink(path.c_str());
}

class Daemon {
 public:
  Daemon(const Settings& settings, UniqueFd control, Store& store)
      : settings_(settings), store_(store), clients_(std::move(control)) {}

  Status Run(const std::vector<Plan>& plans, std::string_view socket) {
    DOWSE_TRY(fleet_.Join(settings_.fleet, settings_.directory, settings_.note, settings_.warn));
    auto startup_server = StartupServer::Start([this](pid_t pid) { return RequestFor(pid); });
    if (!startup_server.ok()) settings_.warn(MessageOf(startup_server.status()));
    for (const Plan& plan : plans)
      DOWSE_TRY(Start(plan, "", geteuid(), NewReply(ClientId::kNobody)));
    std::optional<perfetto::Producer> producer;
    if (settings_.serves_perfetto)
      producer.emplace(perfetto::Producer::Host{std::bind_front(&Daemon::Adopt, this),
                                                settings_.note, settings_.warn});
    // Scripts wait for this, and a prepared program that they start next must find its recording.
    settings_.note(fmt::format("listening on {}", socket));
    while (!is_ending_ || !entries_.empty()) {
      std::vector<pollfd> waits{{signals_.fd(), POLLIN, 0}, {mailbox_.fd(), POLLIN, 0}};
      clients_.AddWaits(waits);
      poll(waits.data(), waits.size(),
           entries_.empty() && clients_.empty() ? -1 : kTickMilliseconds);
      while (const int signal = signals_.Take()) Obey(signal);
      mailbox_.RunAll();
      for (const Question& question : clients_.Serve()) {
        const SharedReply reply = NewReply(question.client);
        Status status = question.request.status();
        if (status.ok())
          status.Update(Attempt([&] { status = Handle(*question.request, question.user, reply); }));
        if (!status.ok()) reply->json["error"] = MessageOf(status);
      }
      CheckGuardrails();
      store_.KeepUnderCap();
    }
    producer.reset();
    mailbox_.RunAll();
    return {};
  }

 private:
  Result<UniqueFd> OpenNext(uint32_t id, const std::string& name, uid_t owner) {
    auto file = store_.OpenNext(id, name, owner);
    if (file.ok() && fleet_.tracker() != nullptr)
      fleet_.tracker()->AddFile(id, Reopen(file->get(), O_RDONLY));
    return file;
  }

  SharedReply NewReply(ClientId client) {
    return {new Reply, [this, client](Reply* finished) {
              mailbox_.Post([this, client, reply = std::shared_ptr<Reply>(finished)] {
                if (reply->missing_dumps != 0)
                  reply->json["error"] =
                      "the dump was not written: its recording has ended, or cannot write its file";
                clients_.Answer(client, reply->json);
              });
            }};
  }

  static bool IsInCharge(uid_t user) { return user == 0 || user == geteuid(); }

  bool IsTaken(const std::string& name, uid_t owner) const {
    return std::ranges::any_of(entries_, [&](const auto& entry) {
      return entry.second.name == name && entry.second.owner == owner;
    });
  }

  void Obey(int signal) {
    if (signal == SIGPIPE || signal == SIGXFSZ) return;
    is_ending_ |= signal != SIGUSR1;
    for (auto& [id, entry] : entries_)
      signal == SIGUSR1 ? Dump(entry, "", NewReply(ClientId::kNobody)) : Stop(entry, nullptr);
  }

  Status Handle(const Request& request, uid_t user, const SharedReply& reply) {
    if (geteuid() != 0 && !IsInCharge(user))
      return Error("this daemon serves only the user who started it");
    if (request.verb == "start") return StartAll(request, user, reply);
    if (request.verb != "list" && request.verb != "stop" && request.verb != "dump")
      return Error("the daemon does not know '{:.40}'", request.verb);
    std::vector<Entry*> chosen;
    for (auto& [id, entry] : entries_) {
      const bool is_named =
          request.recording == entry.name || request.recording == std::to_string(id);
      // A dump of all must not fail for one that is on its way in or out.
      const bool is_implied =
          request.recording.empty() && (request.verb != "dump" || entry.state == "recording");
      if ((user == entry.owner || IsInCharge(user)) && (is_named || is_implied))
        chosen.push_back(&entry);
    }
    if (chosen.empty() && !request.recording.empty())
      return Error("you have no recording '{:.80}'; `dowse ctl list` shows yours",
                   request.recording);
    if (chosen.empty() && request.verb != "list")
      return Error("you have no recording; start one with `dowse ctl start`");
    if (chosen.size() > 1 && request.verb == "stop")
      return Error("there are {} recordings; give the number of one from `dowse ctl list`",
                   chosen.size());
    for (Entry* entry : chosen) {
      if (request.verb == "list") reply->json["recordings"].push_back(Describe(*entry));
      if (request.verb == "stop") Stop(*entry, reply);
      if (request.verb == "dump") Dump(*entry, request.name, reply);
    }
    return {};
  }

  Status StartAll(const Request& request, uid_t user, const SharedReply& reply) {
    if (is_ending_) return Error("the daemon is shutting down");
    const auto made = recording::MakePlans(request.arguments, recording::Use::kDaemon);
    DOWSE_TRY(made.status());
    if (entries_.size() + made->plans.size() > kMostRecordings)
      return Error("the daemon holds {} recordings at most; stop one first", kMostRecordings);
    const long own = std::ranges::count_if(
        entries_, [user](const auto& entry) { return entry.second.owner == user; });
    if (!IsInCharge(user) && own + std::ssize(made->plans) > kMostRecordingsPerUser)
      return Error("a user may have {} recordings at most; stop one first", kMostRecordingsPerUser);
    if (IsTaken(request.name, user))
      return Error("you have a recording named {} already; choose another --as", request.name);
    reply->json["warnings"] = made->warnings;
    for (const Plan& plan : made->plans) DOWSE_TRY(Start(plan, request.name, user, reply));
    return {};
  }

  Status Start(Plan plan, std::string name, uid_t owner, const SharedReply& reply) {
    if (name.empty()) name = DefaultName(plan.rule);
    if (IsTaken(name, owner)) name += fmt::format("-{}", last_id_ + 1);
    plan.options.part_ns = settings_.part_ns;
    plan.options.part_bytes = settings_.part_bytes;
    // Other users' recordings stay their own.
    const bool is_shared = fleet_.tracker() != nullptr && IsInCharge(owner);
    if (is_shared && settings_.fleet.push && plan.options.dump_period_ns == 0) {
      plan.options.dump_period_ns = kUsualPushPeriod;
      plan.options.first_dump_ns = std::min(plan.options.first_dump_ns, kUsualPushPeriod);
    }
    auto made = AttachedRecording::SetUp(
        std::move(plan), IsInCharge(owner) ? std::nullopt : attach::Requester(owner));
    DOWSE_TRY(made.status());
    const uint32_t id = ++last_id_;
    const std::string label = fmt::format("recording {} ({})", id, name);
    const std::shared_ptr<AttachedRecording> recording = *std::move(made);
    const auto when_named = [weak = std::weak_ptr(recording)](std::function<void()> then) {
      if (const auto strong = weak.lock())
        strong->collector().WhenNamed([then = std::move(then)](uint64_t /*time_ns*/) { then(); });
    };
    if (is_shared)
      fleet_.tracker()->Add(id, {name, recording->plan().options.dump_period_ns, when_named});
    Enlist(*recording, label);
    recording->Start({
        .open_file = [this, id, name, owner] { return OpenNext(id, name, owner); },
        .on_started =
            [this, id, label, reply = reply](const Status& status,
                                             const std::vector<std::string>& warnings) mutable {
              mailbox_.Post([=, this, reply = std::move(reply)] {
                NoteStart(entries_.at(id), label, status, warnings, reply);
              });
            },
        .on_warning = [this,
                       label](const std::string& text) { settings_.warn(label + ": " + text); },
        .on_ended =
            [this, id, label, is_shared] {
              if (is_shared) fleet_.tracker()->End(id);
              RemoveIfEmpty(store_.PathOf(id));
              mailbox_.Post([=, this] { NoteEnd(id, label); });
            },
    });
    const std::lock_guard lock(entries_mutex_);
    entries_.emplace(id, Entry{id, name, owner, recording});
    return {};
  }

  void Enlist(AttachedRecording& recording, const std::string& label) {
    recording.collector().JoinDaemon(
        [this, label](const std::string& text) { settings_.warn(label + ": " + text); });
  }

  // A trace's recording is listed, dumped, stopped and guarded like any other. This is called on
  // the producer's thread.
  AttachedRecording::Notices Adopt(const std::shared_ptr<AttachedRecording>& recording,
                                   const AttachedRecording::Notices& notices) {
    const uint32_t id = ++last_id_;
    const std::string name = fmt::format("trace-{}", id);
    const std::string label = fmt::format("recording {} ({})", id, name);
    Enlist(*recording, label);
    mailbox_.Post([=, this] {
      const std::lock_guard lock(entries_mutex_);
      entries_.emplace(id, Entry{id, name, geteuid(), recording});
      if (is_ending_) recording->Stop();
    });
    return {.open_file = notices.open_file,
            .on_started =
                [=, this](const Status& status, const std::vector<std::string>& warnings) {
                  notices.on_started(status, warnings);
                  mailbox_.Post([=, this] {
                    NoteStart(entries_.at(id), label, status, warnings,
                              NewReply(ClientId::kNobody));
                  });
                },
            .on_warning =
                [=, this](const std::string& text) {
                  notices.on_warning(text);
                  settings_.warn(label + ": " + text);
                },
            .on_ended =
                [=, this] {
                  mailbox_.Post([=, this] { NoteEnd(id, label); });
                  notices.on_ended();
                }};
  }

  void NoteStart(Entry& entry, const std::string& label, const Status& status,
                 const std::vector<std::string>& warnings, const SharedReply& reply) {
    for (const std::string& warning : warnings) {
      reply->json["warnings"].push_back(warning);
      settings_.warn(fmt::format("{}: {}", label, warning));
    }
    if (!status.ok()) {
      reply->json["error"] = MessageOf(status);
      entry.refusal = reply;
      return settings_.warn(label + ": " + MessageOf(status));
    }
    if (entry.state == "starting") entry.state = "recording";
    reply->json["recordings"].push_back(Describe(entry));
    const std::string path = store_.PathOf(entry.id);
    settings_.note(
        fmt::format("{} is being written to {}", label, path.empty() ? "a trace" : path));
  }

  void NoteEnd(uint32_t id, const std::string& label) {
    std::unique_lock lock(entries_mutex_);
    Entry entry = std::move(entries_.extract(id).mapped());
    lock.unlock();
    entry.state = "stopped";
    for (const SharedReply& reply : entry.stoppers) Report(Describe(entry), *reply);
    store_.Close(id);
    entry.recording.reset();
    malloc_trim(0);
    settings_.note(label + " has ended");
  }

  static void Stop(Entry& entry, const SharedReply& reply) {
    entry.state = "stopping";
    if (reply != nullptr) entry.stoppers.push_back(reply);
    entry.recording->Stop();
  }

  void Dump(const Entry& entry, const std::string& name, const SharedReply& reply) {
    ++reply->missing_dumps;
    // A rotation may come before the dump or after it, so its file is noted as it is taken.
    entry.recording->collector().Dump(
        name, [this, reply, id = entry.id, described = Describe(entry)](const std::string& chosen) {
          Json dumped = described;
          dumped["dump"] = chosen;
          dumped["file"] = store_.PathOf(id);
          return [this, reply, dumped] {
            mailbox_.Post([=] {
              --reply->missing_dumps;
              Report(dumped, *reply);
            });
          };
        });
  }

  Json Describe(const Entry& entry) const {
    const collector::Progress progress = entry.recording->collector().progress();
    return {{"id", entry.id},
            {"name", entry.name},
            {"state", entry.state},
            {"uid", entry.owner},
            {"targets", entry.recording->plan().rule.Describe()},
            {"pids", progress.pids},
            {"duration_ns", progress.elapsed_ns},
            {"live_bytes", std::llround(std::max(progress.live_bytes, 0.0))},
            {"file", store_.PathOf(entry.id)}};
  }

  void CheckGuardrails() {
    const auto now = std::chrono::steady_clock::now();
    if (!guardrails_.IsDue(now)) return;
    GuardrailPolicy::Recordings recordings;
    for (const auto& [id, entry] : entries_)
      recordings[id] = entry.recording->collector().progress().usage;
    if (auto remedy = guardrails_.Check(now, GuardrailPolicy::Total::OfThisProcess(), recordings))
      entries_.at(remedy->recording).recording->collector().ApplyRemedy(*remedy);
  }

  std::optional<wire::AttachRequest> RequestFor(pid_t pid) {
    std::vector<std::shared_ptr<AttachedRecording>> recordings;
    {
      const std::lock_guard lock(entries_mutex_);
      for (const auto& [id, entry] : entries_) recordings.push_back(entry.recording);
    }
    for (const auto& recording : recordings) {
      if (const auto request = recording->RequestFor(pid)) return request;
    }
    return std::nullopt;
  }

  const Settings& settings_;
  Store& store_;
  SignalQueue signals_{SIGTERM, SIGINT, SIGHUP, SIGUSR1, SIGPIPE, SIGXFSZ};
  Mailbox mailbox_;
  Clients clients_;
  GuardrailPolicy guardrails_{settings_.guardrails, "dowse", std::chrono::steady_clock::now(),
                              GuardrailPolicy::Total::OfThisProcess().cpu_ns};
  fleet::Member fleet_;
  std::mutex entries_mutex_;  // For changes to the map, and for other threads' reading of it.
  std::map<uint32_t, Entry> entries_;
  std::atomic<uint32_t> last_id_ = 0;
  bool is_ending_ = false;
};

}  // namespace

Status Serve(const Settings& settings, const std::vector<Plan>& plans) {
  // Left to itself, glibc raises both with each large free, and then keeps up to 64 MiB for every
  // thread.
  mallopt(M_MMAP_THRESHOLD, 1 << 20);  // NOLINT(concurrency-mt-unsafe): there is one thread yet
  mallopt(M_TRIM_THRESHOLD, 2 << 20);  // NOLINT(concurrency-mt-unsafe)
  const auto store =
      Store::Open(settings.directory, settings.most_disk_bytes, settings.part_bytes, settings.note);
  DOWSE_TRY(store.status());
  auto control = OpenControlSocket(settings.socket);
  DOWSE_TRY(control.status());
  Daemon daemon(settings, std::move(control->fd), **store);
  Status status =
      daemon.Run(plans, control->path.empty() ? "the socket that was passed" : control->path);
  if (!control->path.empty()) unlink(control->path.c_str());
  return status;
}

}  // namespace dowse::daemon
