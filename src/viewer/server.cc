#include "viewer/server.h"

#include <sys/stat.h>

#include "base/loopback_http.h"
#include "base/text.h"
#include "viewer/page.h"
#include "viewer/source_files.h"

namespace dowse::viewer {
namespace {

using httplib::Request;
using httplib::Response;

constexpr const char* kLoopback = "127.0.0.1";
constexpr const char* kPlainText = "text/plain; charset=utf-8";

std::string VersionOf(const std::string& path) {
  struct stat file {};
  if (stat(path.c_str(), &file) != 0 || !S_ISREG(file.st_mode)) return "none";
  return fmt::format("{}-{}-{}.{}", file.st_ino, file.st_size, file.st_mtim.tv_sec,
                     file.st_mtim.tv_nsec);
}

}  // namespace

Server::Server(Site site) : site_(std::move(site)), http_(std::make_unique<httplib::Server>()) {}

Server::~Server() { http_->stop(); }

Status Server::Refresh() {
  const std::string newest = site_.parts.Newest();
  const std::string version = VersionOf(newest);
  if (version == version_ || (version == "none" && !version_.empty())) return {};
  auto bundle = site_.make_bundle(newest);
  if (bundle.ok()) path_ = newest;
  // A new part is empty for a moment, or for good if its process has just ended.
  if (path_ != newest) bundle = site_.make_bundle(path_);
  DOWSE_TRY(bundle.status());
  bundle_ = *std::move(bundle);
  version_ = version;
  return {};
}

void Server::AddRoutes(const std::string& prefix) {
  http_->set_pre_routing_handler([prefix](const Request& request, Response& response) {
    if (IsLoopback(request.get_header_value("Host")) &&
        IsSameSecret(request.path.substr(0, prefix.size()), prefix))
      return httplib::Server::HandlerResponse::Unhandled;
    Refuse(response, 403, "Open the whole address that `dowse view` printed.\n");
    return httplib::Server::HandlerResponse::Handled;
  });
  http_->Get(prefix, [this](const Request& /*request*/, Response& response) {
    site_.on_visit();
    response.set_content(MakePage(), "text/html; charset=utf-8");
  });
  http_->Get(prefix + "version", [this](const Request& /*request*/, Response& response) {
    response.set_content(VersionOf(site_.parts.Newest()), kPlainText);
  });
  http_->Get(prefix + "bundle", [this](const Request& /*request*/, Response& response) {
    const std::lock_guard lock(mutex_);
    if (const Status status = Refresh(); !status.ok())
      return Refuse(response, 500, MessageOf(status));
    response.set_header("Dowse-Version", version_);
    response.set_content(bundle_.gzip, "application/gzip");
  });
  http_->Get(prefix + "baseline", [this](const Request& /*request*/, Response& response) {
    const std::lock_guard lock(mutex_);
    response.set_content(bundle_.baseline, "application/gzip");
  });
  http_->Get(prefix + "source", [this](const Request& request, Response& response) {
    const std::string named = request.get_param_value("file");
    const std::lock_guard lock(mutex_);
    const auto text = std::ranges::count(bundle_.files, named) != 0
                          ? ReadSource(named, site_.source_roots)
                          : Error("The capture names no such file.");
    const Json reply =
        text.ok() ? Json{{"text", *text}} : Json{{"error", MessageOf(text.status())}};
    response.set_content(reply.dump(-1, ' ', false, Json::error_handler_t::replace),
                         "application/octet-stream");
  });
}

Result<std::string> Server::Start(uint16_t port) {
  const std::string prefix = fmt::format("/{}/", RandomToken());
  AddRoutes(prefix);
  http_->set_default_headers({{"Cache-Control", "no-store"},
                              {"X-Content-Type-Options", "nosniff"},
                              {"X-Frame-Options", "DENY"}});
  const auto bound = Listen(*http_, kLoopback, port, thread_);
  DOWSE_TRY(bound.status());
  return fmt::format("http://{}:{}{}", kLoopback, *bound, prefix);
}

}  // namespace dowse::viewer
