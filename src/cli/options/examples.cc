#include <map>
#include <string>

#include "cli/options/options.h"

namespace dowse::cli {

void AddExamples(CLI::App& app) {
  static const std::map<std::string, const char*> kExamples{
      {"dowse", "run -- ./server --port 8080"},
      {"run", "run --cpu --leaks -o app.dowse -- ./server --port 8080"},
      {"attach", "attach 4242 --duration 30s"},
      {"snapshot", "snapshot 4242"},
      {"report", "report app.dowse --metric allocations --tree=bottom-up"},
      {"leaks", "leaks app.dowse --stacks"},
      {"diff", "diff app.dowse@10s app.dowse@1m"},
      {"check", "check app.dowse --max-peak 200M --max-lost 0"},
      {"sql", "sql app.dowse 'SELECT pid, peak_bytes FROM processes'"},
      {"view", "view new.dowse --baseline old.dowse"},
      {"top", "top 4242"},
      {"export", "export app.dowse -o app.html"},
      {"import", "import heap.pb.gz -o heap.dowse"},
      {"symbolize", "symbolize app.dowse --debug-dir build"},
      {"daemon", "daemon --name redis-server --dir /var/lib/dowse --listen 6060"},
      {"ctl", "ctl list"},
      {"list", "ctl list --json"},
      {"start", "ctl start --name redis-server --dump-every 10m"},
      {"stop", "ctl stop redis-server"},
      {"dump", "ctl dump --as before-deploy"},
      {"pull", "pull http://localhost:8123 --service api --since 1h -o fleet.dowse"},
      {"doctor", "doctor 4242"}};
  app.footer(std::string("Example: dowse ") + kExamples.at(app.get_name()));
  for (CLI::App* command : app.get_subcommands(nullptr)) AddExamples(*command);
}

}  // namespace dowse::cli
