// dowse view
#include <fcntl.h>
#include <poll.h>
#include <spawn.h>

#include <array>
#include <cstdlib>

#include "base/progress.h"
#include "base/signals.h"
#include "cli/messages.h"
#include "cli/web_bundle.h"
#include "viewer/redirect_file.h"
#include "viewer/server.h"

namespace dowse::cli {
namespace {

// It gets a session of its own, so that Ctrl-C here does not close the user's browser.
bool OpenBrowser(const std::string& address, viewer::RedirectFile& redirect) {
  const char* chosen = secure_getenv("BROWSER");
  if (chosen == nullptr && secure_getenv("DISPLAY") == nullptr &&
      secure_getenv("WAYLAND_DISPLAY") == nullptr)
    return false;
  auto url = redirect.Write(address);
  if (!url.ok()) {
    PrintWarning(MessageOf(url.status()));
    return false;
  }
  std::string program = chosen != nullptr ? chosen : "xdg-open";
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGMASK);
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  for (const int fd : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO})
    posix_spawn_file_actions_addopen(&actions, fd, "/dev/null", O_RDWR, 0);
  posix_spawn_file_actions_addclosefrom_np(&actions, STDERR_FILENO + 1);
  const std::array<char*, 3> words{program.data(), url->data(), nullptr};
  const int error =
      posix_spawnp(nullptr, program.c_str(), &actions, &attributes, words.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) redirect.Remove();
  return error == 0;
}

Result<viewer::Site> SiteFor(const ViewArguments& arguments) {
  const auto parts = viewer::CaptureParts::Of(arguments.file);
  DOWSE_TRY(parts.status());
  const auto reader =
      BundleReader::Open(arguments.selection, arguments.baseline, viewer::kLimitsWhenServed);
  DOWSE_TRY(reader.status());
  viewer::Site site{*parts, [reader](const std::string& path) { return reader->Read(path); }};
  std::vector<std::string> roots = arguments.source_roots;
  roots.emplace_back(".");
  for (const std::string& root : roots) {
    std::error_code ignored;
    if (!std::filesystem::is_directory(root, ignored))
      return Error("--source-root {} is not a directory", root);
    site.source_roots.push_back(std::filesystem::canonical(root, ignored));
  }
  return site;
}

}  // namespace

Status View(const ViewArguments& arguments) {
  std::optional<ProgressMeter> meter(std::in_place);
  auto site = SiteFor(arguments);
  DOWSE_TRY(site.status());
  viewer::RedirectFile redirect;
  site->on_visit = [&redirect] { redirect.Remove(); };
  viewer::Server server(*std::move(site));
  DOWSE_TRY(server.Refresh());
  meter.reset();

  const SignalQueue signals{SIGINT, SIGTERM, SIGHUP};
  const auto address = server.Start(arguments.port);
  DOWSE_TRY(address.status());
  DOWSE_TRY(Print(*address + "\n"));
  const bool is_open = !arguments.no_browser && OpenBrowser(*address, redirect);
  PrintNote(is_open ? "serving; if no page shows, open that address yourself; Ctrl-C ends"
                    : "open that address in a browser; Ctrl-C ends");
  for (pollfd readable{signals.fd(), POLLIN, 0}; signals.Take() == 0;) poll(&readable, 1, -1);
  return {};
}

}  // namespace dowse::cli
