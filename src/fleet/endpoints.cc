#include "fleet/endpoints.h"

#include <absl/strings/escaping.h>
#include <absl/strings/numbers.h>
#include <absl/time/clock.h>
#include <sys/mman.h>

#include "base/loopback_http.h"
#include "fleet/metrics.h"
#include "fleet/served_totals.h"
#include "formats/pprof/pprof.h"

namespace dowse::fleet {
namespace {

using analysis::Metric;
using httplib::Request;
using httplib::Response;

// A scraper keeps one request for CPU time open for every process.
constexpr size_t kMostRequests = 256;
constexpr int kLongestProfileSeconds = 600;

void Fill(formats::CaptureBuilder& builder, const Scrape& scrape, const capture::Model& model,
          const ProcessTally& now) {
  builder.start() = model.start;
  builder.start().clear_earlier_parts();
  builder.start().clear_wall_period_ns();
  const capture::ProcessId process = builder.AddProcess(now.facts.pid());
  builder.processes()[process] = now.facts;
  builder.processes()[process].clear_start_ns();
  builder.processes()[process].clear_sampled_since_ns();
  scrape.EnterInto(builder, builder.ThreadFor(process, 0));
}

Result<std::string> AsPprof(formats::CaptureBuilder& builder, Metric metric, uint64_t seed) {
  const auto made = builder.Finish();
  DOWSE_TRY(made.status());
  const UniqueFd capture(memfd_create("dowse-scrape", MFD_CLOEXEC));
  const UniqueFd output(memfd_create("dowse-scrape", MFD_CLOEXEC));
  if (!WriteAll(capture.get(), made->capture)) return SystemError("cannot make the profile");
  lseek(capture.get(), 0, SEEK_SET);
  const auto model = capture::ReadCapture(capture.get(), "the profile", capture::Detail::kTotals);
  DOWSE_TRY(model.status());
  const auto profile = analysis::ProfileOf(*model, {metric});
  DOWSE_TRY(profile.status());
  if (analysis::IsOfLocks(metric) && !profile->scope.Knows(metric))
    return Error("the recording has no locks; start it with --locks");
  if (!profile->scope.Knows(metric))
    return Error("{}", metric == Metric::kCpu ? "the recording has no CPU time; start it with --cpu"
                                              : "its heap is not recorded");
  if (!formats::pprof::ExportScrape(*profile, seed, output.get()))
    return SystemError("cannot make the profile");
  return ReadFile(fmt::format("/proc/self/fd/{}", output.get()));
}

// `go tool pprof` cannot send a bearer token, but sends the password of its URL.
std::string TokenIn(const Request& request) {
  const std::string header = request.get_header_value("Authorization");
  std::string value = header.substr(header.find(' ') + 1);
  if (header.starts_with("Bearer ")) return value;
  std::string login;
  const bool is_login = header.starts_with("Basic ") && absl::Base64Unescape(value, &login) &&
                        login.find(':') != std::string::npos;
  return is_login ? login.substr(login.find(':') + 1) : "";
}

}  // namespace

Result<Address> Address::Parse(const std::string& text, bool is_open) {
  Address address{.is_open = is_open};
  if (!RE2::FullMatch(text, R"((?:(.*):)?(\d{1,5}))", &address.host, &address.port) ||
      address.port > UINT16_MAX)
    return Error("--listen {}: give PORT, or HOST:PORT", text);
  if (address.host.empty()) address.host = "127.0.0.1";
  if (!IsLoopback(address.host) && is_open)
    return Error("--listen {} is beyond loopback, so it needs a token; leave out --no-token", text);
  return address;
}

Endpoints::Endpoints(Tracker& tracker, Identity identity, Pusher* pusher)
    : tracker_(tracker),
      identity_(std::move(identity)),
      pusher_(pusher),
      http_(std::make_unique<httplib::Server>()) {}

Endpoints::~Endpoints() {
  http_->stop();
  const std::lock_guard lock(mutex_);
  is_ending_ = true;
  ending_.notify_all();
}

Result<int32_t> Endpoints::PidIn(const Request& request) {
  std::vector<int32_t> pids(1);
  if (request.has_param("pid"))
    return absl::SimpleAtoi(request.get_param_value("pid"), pids.data())
               ? Result<int32_t>(pids[0])
               : Error("pid must be a number");
  pids.clear();
  tracker_.ForEach(std::nullopt,
                   [&](const auto& /*source*/, const auto& /*model*/, const ProcessTally& process) {
                     pids.push_back(process.facts.pid());
                   });
  if (pids.size() == 1) return pids[0];
  return Error("{} processes are recorded; add ?pid=PID with one from /targets", pids.size());
}

Result<std::string> Endpoints::Profile(const Request& request, Metric metric) {
  const auto pid = PidIn(request);
  DOWSE_TRY(pid.status());
  int seconds = metric == Metric::kCpu ? 30 : 0;
  if (request.has_param("seconds") &&
      (!absl::SimpleAtoi(request.get_param_value("seconds"), &seconds) || seconds < 1 ||
       seconds > kLongestProfileSeconds))
    return Error("seconds must be from 1 to {}", kLongestProfileSeconds);
  const Status missing =
      absl::NotFoundError(fmt::format("pid {} is not being recorded; see /targets", *pid));
  ProcessTally before;
  int64_t start_unix_ns = 0;
  if (seconds != 0) {
    bool is_recorded = false;
    tracker_.ForEach(*pid, [&](const Source& /*source*/, const capture::Model& model,
                               const ProcessTally& process) {
      before = process;
      start_unix_ns = absl::GetCurrentTimeNanos();
      is_recorded = analysis::Holds(model, metric);
    });
    if (before.instance == 0) return missing;
    std::unique_lock lock(mutex_);
    if (is_recorded &&
        ending_.wait_for(lock, std::chrono::seconds(seconds), [this] { return is_ending_; }))
      return Error("the daemon is shutting down");
  }
  formats::CaptureBuilder builder;
  Status status = missing;
  uint64_t seed = 0;
  tracker_.ForEach(*pid, [&](const Source& /*source*/, const capture::Model& model,
                             const ProcessTally& process) {
    const bool is_replaced = seconds != 0 && before.instance != process.instance;
    status = is_replaced ? Error("the process has been replaced meanwhile") : Status();
    if (is_replaced) return;
    const int64_t end_unix_ns = absl::GetCurrentTimeNanos();
    if (seconds == 0) start_unix_ns = end_unix_ns;
    ServedTotals& served = ServedTotals::Of(process);
    seed = served.seed();
    Scrape scrape(model);
    if (seconds != 0 || analysis::IsOfLocks(metric)) {
      AddRise(scrape, model, before, process, metric);
    } else {
      served.AddTo(scrape, model, process);
    }
    Fill(builder, scrape, model, process);
    // A profile's time is that of its start.
    builder.start().set_unix_time_ns(start_unix_ns);
    builder.LastUntil(std::max<int64_t>(end_unix_ns - start_unix_ns, 0));
  });
  DOWSE_TRY(status);
  return AsPprof(builder, metric, seed);
}

void Endpoints::AddRoutes() {
  for (const auto& [name, metric] :
       {std::pair("heap", Metric::kLive), std::pair("allocs", Metric::kAllocated),
        std::pair("profile", Metric::kCpu), std::pair("mutex", Metric::kLockBlame),
        std::pair("block", Metric::kLockWait)}) {
    http_->Get(fmt::format("/debug/pprof/{}", name),
               [this, metric = metric](const Request& request, Response& response) {
                 const auto profile = Profile(request, metric);
                 if (profile.ok())
                   return response.set_content(*profile, "application/octet-stream");
                 response.set_header("X-Go-Pprof", "1");  // Has pprof show the message.
                 Refuse(response, absl::IsNotFound(profile.status()) ? 404 : 400,
                        MessageOf(profile.status()) + "\n");
               });
  }
  http_->Get("/targets", [this](const Request& request, Response& response) {
    Row targets = Row::array();
    tracker_.ForEach(std::nullopt, [&](const Source& source, const capture::Model& /*model*/,
                                       const ProcessTally& process) {
      const std::string pid = std::to_string(process.facts.pid());
      Row labels{{"__param_pid", pid},
                 {"pid", pid},
                 {"service_name", identity_.ServiceOf(source)},
                 {"host", identity_.host},
                 {"instance", fmt::format("{}/{}", identity_.host, pid)}};
      for (const std::string& label : identity_.labels)
        labels.emplace(label.substr(0, label.find('=')), label.substr(label.find('=') + 1));
      targets.push_back(
          {{"targets", Row::array({request.get_header_value("Host")})}, {"labels", labels}});
    });
    response.set_content(targets.dump(-1, ' ', false, Row::error_handler_t::replace),
                         "application/json");
  });
  http_->Get("/metrics", [this](const Request& request, Response& response) {
    std::optional<int32_t> pid;
    if (request.has_param("pid") &&
        !absl::SimpleAtoi(request.get_param_value("pid"), &pid.emplace()))
      return Refuse(response, 400, "pid must be a number\n");
    response.set_content(MetricsOf(tracker_, identity_, pusher_, pid),
                         "text/plain; version=0.0.4; charset=utf-8");
  });
  http_->set_error_handler([](const Request& /*request*/, Response& response) {
    if (response.status == 404 && response.body.empty())
      Refuse(response, 404,
             "Ask for /targets, /metrics, or /debug/pprof/ with heap, allocs, profile, mutex or "
             "block.\n");
  });
}

Result<std::string> Endpoints::Start(const Address& address) {
  AddRoutes();
  http_->new_task_queue = [] { return new httplib::ThreadPool(kMostRequests); };
  http_->set_pre_routing_handler([address](const Request& request, Response& response) {
    if (address.is_open ? IsLoopback(request.get_header_value("Host"))
                        : !address.token.empty() && IsSameSecret(TokenIn(request), address.token))
      return httplib::Server::HandlerResponse::Unhandled;
    response.set_header("WWW-Authenticate", "Bearer");
    Refuse(response, address.is_open ? 403 : 401,
           address.is_open ? "Use a loopback name.\n"
                           : "Give the bearer token. Unless one was chosen, it is in dowse.token "
                             "in the daemon's --dir.\n");
    return httplib::Server::HandlerResponse::Handled;
  });
  const bool has_brackets = address.host.starts_with('[');
  const auto port =
      Listen(*http_, has_brackets ? address.host.substr(1, address.host.size() - 2) : address.host,
             address.port, thread_);
  DOWSE_TRY(port.status());
  return fmt::format("http://{}:{}", address.host, *port);
}

}  // namespace dowse::fleet
