// Serves the page and one capture on loopback, to whoever has the address with its token.
#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

#include "viewer/bundle.h"
#include "viewer/capture_parts.h"

namespace httplib {
class Server;
}

namespace dowse::viewer {

struct Site {
  CaptureParts parts;  // Watched for changes.
  std::function<Result<Bundle>(const std::string& path)> make_bundle;
  std::vector<std::filesystem::path> source_roots;
  std::function<void()> on_visit = [] {};  // Called on another thread, as the page is served.
};

class Server {
 public:
  explicit Server(Site site);
  Server(const Server&) = delete;
  Server& operator=(const Server&) = delete;
  ~Server();

  // Reads the capture, if it has changed. Call it once before `Start`.
  Status Refresh();

  // Port zero takes a free one. Returns the address to open.
  Result<std::string> Start(uint16_t port);

 private:
  void AddRoutes(const std::string& prefix);

  Site site_;
  std::mutex mutex_;
  std::string path_ = site_.parts.first();
  std::string version_;
  Bundle bundle_;
  std::unique_ptr<httplib::Server> http_;
  std::jthread thread_;
};

}  // namespace dowse::viewer
