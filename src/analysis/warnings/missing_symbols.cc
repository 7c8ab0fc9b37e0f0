#include "analysis/warnings/missing_symbols.h"

#include <absl/strings/escaping.h>

#include <array>
#include <string_view>
#include <utility>

#include "base/status.h"
#include "base/text.h"

namespace dowse::analysis {
namespace {

std::string AdviceFor(const capture::proto::Module& module) {
  using Pair = std::pair<std::string_view, const char*>;
  constexpr std::array kServers{
      Pair("debian", "debian.net"),        Pair("ubuntu", "ubuntu.com"),
      Pair("fedora", "fedoraproject.org"), Pair("centos", "centos.org"),
      Pair("arch", "archlinux.org"),       Pair("opensuse", "opensuse.org")};
  const std::string& distribution = module.distribution();
  if (module.build_id().empty()) return "Record again with its symbols or its debug file in place.";
  for (const auto& [name, domain] : kServers) {
    if (distribution.starts_with(name))
      return fmt::format(
          "To get them, run `DEBUGINFOD_URLS=https://debuginfod.{} dowse symbolize FILE`.", domain);
  }
  for (const char* name : {"rhel", "rocky", "almalinux", "amzn", "ol"}) {
    if (distribution == name)
      return fmt::format("Run `dnf debuginfo-install $(rpm -qf {})`, then `dowse symbolize FILE`.",
                         ShellWord(module.path()));
  }
  if (distribution == "alpine") return "Install its -dbg package, then run `dowse symbolize FILE`.";
  return "Give the folder with its debug file to `dowse symbolize FILE --debug-dir DIR`, or set "
         "DEBUGINFOD_URLS.";
}

}  // namespace

std::string HowToGetSymbols(const capture::proto::Module& module) {
  const std::string id = absl::BytesToHexString(module.build_id());
  return fmt::format("{} ({}). {}", module.path(), id.empty() ? "no build id" : "build id " + id,
                     AdviceFor(module));
}

}  // namespace dowse::analysis
