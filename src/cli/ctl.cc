// dowse ctl
#include "base/text.h"
#include "base/units.h"
#include "cli/commands.h"
#include "cli/messages.h"
#include "cli/render/terminal.h"
#include "daemon/sockets.h"

namespace dowse::cli {
namespace {

using daemon::Json;

std::string TextAt(const Json& recording, const char* key) {
  return Printable(recording.value(key, ""));
}

std::string Listing(const Json& recordings) {
  if (recordings.empty()) return "No recordings. Start one with: dowse ctl start --name NAME\n";
  std::vector<std::vector<std::string>> rows{
      {"id", "name", "state", "age", "processes", "live", "targets", "file"}};
  for (const Json& recording : recordings) {
    rows.push_back({recording.at("id").dump(), TextAt(recording, "name"),
                    TextAt(recording, "state"), FormatDuration(recording.at("duration_ns")),
                    std::to_string(recording.at("pids").size()),
                    FormatBytes(recording.at("live_bytes")),
                    Shortened(TextAt(recording, "targets"), 40), TextAt(recording, "file")});
  }
  std::string text;
  for (const std::string& line : LayOut(rows, "rllrrrll", SIZE_MAX)) text += line + "\n";
  return text;
}

std::string Receipt(const std::string& verb, const Json& recording) {
  const std::string which =
      fmt::format("Recording {} ({})", recording.at("id").dump(), TextAt(recording, "name"));
  if (TextAt(recording, "file").empty() && TextAt(recording, "name").starts_with("trace-"))
    return fmt::format("{} {} into its trace.\n", which,
                       verb == "stop" ? "has stopped, with a last dump" : "is dumped");
  const std::string report = "dowse report " + Printable(ShellWord(recording.value("file", "")));
  if (verb == "start") return fmt::format("{} has started. Next: {}\n", which, report);
  if (verb == "stop") return fmt::format("{} has stopped. Next: {}\n", which, report);
  return fmt::format("{} is dumped. Next: {} --at {}\n", which, report, TextAt(recording, "dump"));
}

}  // namespace

Status Ctl(CtlArguments arguments) {
  daemon::Request& request = arguments.request;
  DOWSE_TRY(recording::Localize(request.arguments));
  // Here an error can show the text as it was typed.
  if (request.verb == "start")
    DOWSE_TRY(recording::MakePlans(request.arguments, recording::Use::kDaemon).status());
  const auto reply = daemon::Ask(arguments.socket, request);
  DOWSE_TRY(reply.status());
  std::string text;
  if (arguments.json) {
    text = reply->dump(2, ' ', /*ensure_ascii=*/true) + "\n";
  } else if (request.verb == "list") {
    text = Listing(reply->at("recordings"));
  } else {
    for (const Json& warning : reply->at("warnings")) PrintWarning(warning.get<std::string>());
    for (const Json& recording : reply->at("recordings")) text += Receipt(request.verb, recording);
  }
  return Print(text);
}

}  // namespace dowse::cli
