#include "cli/options/options.h"

namespace dowse::cli {
namespace {

void DeclareRecording(CLI::App& command, recording::Arguments& arguments) {
  auto* interval = command
                       .add_option("--interval", arguments.interval,
                                   "Mean bytes between samples (default: auto)")
                       ->type_name("auto|SIZE");
  auto* exact =
      command.add_flag("--exact", arguments.exact, "Record every allocation")->excludes(interval);
  auto* leaks =
      command.add_flag("--leaks", arguments.leaks,
                       "At the end, pause the program and find blocks that nothing points to");
  auto* pools = AddRepeatable(command, "--allocator", arguments.allocators,
                              "Record a pool too, as in 'pg:alloc=palloc(size),free=pfree(ptr)'")
                    ->type_name("SPEC");
  command.add_flag("--no-heap", arguments.no_heap, "Leave the heap out")
      ->excludes(interval, exact, leaks, pools);
  // Flags, so that a value needs its "=" and cannot be mistaken for the command.
  const auto add_rate = [&](const char* name, std::optional<std::string>& rate,
                            const std::string& help) {
    command.add_flag(name, help)->each([&rate](const std::string& text) { rate = text; });
  };
  add_rate("--cpu{199}", arguments.cpu, "Sample CPU time; --cpu=HZ or --cpu=PERIOD sets the rate");
  add_rate("--wall{99}", arguments.wall,
           "Sample elapsed time, waits included; takes =HZ or =PERIOD too");
  command.add_flag("--locks", arguments.locks,
                   "Record who waits for locks, who holds them meanwhile, and who is stuck");
  AddRepeatable(command, "--thread", arguments.threads,
                "Sample the time of this thread only; may be repeated")
      ->type_name("NAME|TID");
  command.add_flag("--no-callchain", arguments.no_callchain,
                   "Keep only the innermost frame of time samples");
  command
      .add_option("--duration", arguments.duration,
                  "Stop recording after this long; the program runs on")
      ->type_name("TIME");
  command.add_option("--buffer", arguments.buffer, "Each thread's buffer (default: 1M)")
      ->type_name("SIZE");
  command
      .add_option("--when-full", arguments.when_full,
                  "What a thread does when its buffer fills (default: adapt, which samples less; "
                  "wait with --exact or --leaks)")
      ->check(CLI::IsMember({"adapt", "wait", "drop", "stop"}))
      ->type_name("");
  command.add_flag("--no-children", arguments.no_children, "Leave child processes out");
  command.add_option("--dump-every", arguments.dump_every, "Name a moment this often, for --at")
      ->type_name("TIME");
  command.add_option("--dump-after", arguments.dump_after, "The time of the first such dump")
      ->type_name("TIME");
  command
      .add_option("--max-memory", arguments.max_memory,
                  "Hold dowse itself to this, by recording less or else by stopping")
      ->type_name("SIZE");
  command
      .add_option("--max-cpu", arguments.max_cpu,
                  "The same for CPU: a time, or a share of one core")
      ->type_name("TIME|N%");
  command
      .add_option("--perfetto-config", arguments.config_path,
                  "Read a heapprofd text config; other options override it")
      ->type_name("FILE");
  command.add_option("--seed", arguments.seed, "Makes sampling at a fixed interval repeatable")
      ->type_name("N");
}

void DeclareFleet(CLI::App& command, DaemonArguments& arguments) {
  command.option_defaults()->group("For a fleet");
  auto* listen =
      command.add_option("--listen", arguments.listen, "Serve /debug/pprof, /targets and /metrics")
          ->type_name("[HOST:]PORT");
  auto* token =
      command
          .add_option(
              "--token-file", arguments.token_file,
              "Holds the bearer token that requests need (default: one is made in DIR/dowse.token)")
          ->type_name("FILE")
          ->needs(listen);
  command
      .add_flag("--no-token", arguments.no_token,
                "Let every user of this machine read what is served")
      ->needs(listen)
      ->excludes(token);
  auto* push = command.add_option("--push", arguments.push, "Send each dump to ClickHouse")
                   ->type_name("URL");
  command.add_option("--credentials", arguments.credentials, "Holds user:password")
      ->type_name("FILE")
      ->needs(push);
  command
      .add_option("--max-unsent", arguments.max_unsent, "Disk for dumps that wait (default: 256M)")
      ->type_name("SIZE")
      ->needs(push);
  command
      .add_option("--service", arguments.service, "The service's name (default: each recording's)")
      ->type_name("NAME");
  command.add_option("--host", arguments.host, "This host's name")->type_name("NAME");
  AddRepeatable(command, "--label", arguments.labels, "A further label; may be repeated")
      ->type_name("KEY=VALUE");
}

void DeclareOutput(CLI::App& command, RecordArguments& arguments) {
  command
      .add_option("-o,--output", arguments.output, "The capture to write (default: NAME.PID.dowse)")
      ->type_name("FILE");
  command.add_flag("-q,--quiet", arguments.quiet, "Print no summary, only warnings of lost data");
}

void DeclareTargets(CLI::App& command, recording::Arguments& arguments, bool takes_later) {
  command.add_option("PID", arguments.pids, "Running processes")->delimiter(',')->type_name("");
  AddRepeatable(command, "--name", arguments.names, "Processes of this name; * is a wildcard")
      ->type_name("NAME");
  AddRepeatable(command, "--exe", arguments.executables, "Processes that run this file")
      ->type_name("PATH");
  command.add_flag("--all", arguments.all, "Every process that dowse may enter");
  command.add_flag_callback(
      takes_later ? "--no-later" : "--later",
      [&arguments, takes_later] { arguments.later = !takes_later; },
      takes_later ? "Leave out processes that start later"
                  : "Also take matching processes that start later");
  command.add_flag("--no-running", arguments.no_running, "Take only processes that start later");
  command.add_flag("--no-ptrace", arguments.no_ptrace, "Take only prepared processes, by a signal");
}

}  // namespace

CLI::App* DeclareRun(CLI::App& app, RunArguments& arguments) {
  CLI::App& command =
      *app.add_subcommand("run", "Run a command and record its heap, time and events");
  DeclareOutput(command, arguments);
  DeclareRecording(command, arguments.recording);
  command
      .add_flag("--wait-children", arguments.wait_children,
                "Record until every descendant has ended")
      ->excludes("--no-children");
  command.add_flag("--sysprof", arguments.sysprof,
                   "Also take the events of programs that use libsysprof-capture");
  command.add_option("COMMAND", arguments.command, "The program and its arguments, after --")
      ->type_name("");
  return &command;
}

CLI::App* DeclareAttach(CLI::App& app, RecordArguments& arguments) {
  CLI::App& command =
      *app.add_subcommand("attach", "Record running processes, until --duration or Ctrl-C");
  DeclareTargets(command, arguments.recording, /*takes_later=*/false);
  DeclareOutput(command, arguments);
  DeclareRecording(command, arguments.recording);
  command.add_flag("--wait-children")
      ->description("Record until every descendant has ended, as attach always does")
      ->excludes("--no-children");
  return &command;
}

CLI::App* DeclareTop(CLI::App& app, TopArguments& arguments) {
  CLI::App& command = *app.add_subcommand("top", "Watch a process's sites in the terminal");
  command
      .add_option("PID|FILE", arguments.target,
                  "A running process, or a capture that may still be growing")
      ->required()
      ->type_name("");
  command.option_defaults()->group("For a process, whose CPU time is sampled at 99 Hz");
  DeclareRecording(command, arguments.recording);
  command.remove_option(command.get_option("--leaks"));
  return &command;
}

CLI::App* DeclareDaemon(CLI::App& app, DaemonArguments& arguments) {
  CLI::App& command = *app.add_subcommand("daemon", "Record by rule, for as long as it runs");
  command
      .add_option("--socket", arguments.socket,
                  "Where `dowse ctl` finds it (default for root: /run/dowse.sock)")
      ->type_name("PATH");
  command
      .add_option("--dir", arguments.directory, "Where captures go (default: the current folder)")
      ->type_name("DIR");
  command
      .add_option("--rotate-after", arguments.rotate_after,
                  "Begin a new file after this long (default: 1h)")
      ->type_name("TIME");
  command
      .add_option("--rotate-size", arguments.rotate_size,
                  "Begin a new file at this size (default: 32M)")
      ->type_name("SIZE");
  command
      .add_option("--max-disk", arguments.max_disk,
                  "Delete the oldest captures past this (default: 2G)")
      ->type_name("SIZE");
  command.add_flag("--perfetto", arguments.perfetto,
                   "Serve Perfetto's traced as the data source android.heapprofd");
  DeclareFleet(command, arguments);
  command.option_defaults()->group("A recording to start at once");
  DeclareTargets(command, arguments.recording, /*takes_later=*/true);
  DeclareRecording(command, arguments.recording);
  command.get_option("--max-memory")
      ->group("Options")
      ->description(
          "Hold the daemon to this, at the cost of the responsible recording (default: 1G)");
  command.get_option("--max-cpu")->group("Options");
  return &command;
}

CLI::App* DeclareCtl(CLI::App& app, CtlArguments& arguments) {
  CLI::App& command = *app.add_subcommand("ctl", "Talk to the daemon");
  command.require_subcommand(1);
  daemon::Request& request = arguments.request;
  const auto add_common = [&](CLI::App& to) {
    to.add_option("--socket", arguments.socket, "The daemon's socket")->type_name("PATH");
    to.add_flag_callback(
        "--json", [&arguments] { arguments.json = true; }, "Print JSON");
  };
  const auto add_verb = [&](const char* verb, const char* help) -> CLI::App& {
    CLI::App& added = *command.add_subcommand(verb, help);
    added.callback([&request, verb] { request.verb = verb; });
    add_common(added);
    return added;
  };
  add_common(command);
  add_verb("list", "Show your recordings");
  CLI::App& start = add_verb("start", "Start a recording");
  start.add_option("--as", request.name, "Its name, which its files get too")->type_name("NAME");
  DeclareTargets(start, request.arguments, /*takes_later=*/true);
  DeclareRecording(start, request.arguments);
  add_verb("stop", "Detach a recording's processes and complete its capture")
      .add_option("RECORDING", request.recording, "Its number or name, if you have several")
      ->type_name("");
  CLI::App& dump =
      *add_verb("dump", "Name this moment for --at, and wait until all up to it is on the disk")
           .alias("flush");
  dump.add_option("RECORDING", request.recording, "Its number or name (default: all of yours)")
      ->type_name("");
  dump.add_option("--as", request.name, "The dump's name (default: dump-N)")->type_name("NAME");
  return &command;
}

CLI::App* DeclareDoctor(CLI::App& app, std::optional<int32_t>& pid) {
  CLI::App& command =
      *app.add_subcommand("doctor", "Say what will work here, and how to mend the rest");
  command.add_option("PID", pid, "Examine this process, without touching it")->type_name("");
  return &command;
}

}  // namespace dowse::cli
