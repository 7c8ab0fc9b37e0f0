"""Under tight resource limits the program is unharmed, and dowse records or says why not."""

import re

import pytest
from harness import DOWSE, Capture, build, execute


def run_under(limit, *command, options=()):
    run = [DOWSE, "run", "-o", "test.dowse", *options, "--"]
    return execute("prlimit", limit, *run, *command)


def test_a_limit_on_file_size():
    assert run_under(f"--fsize={20 << 20}", build("baseline")).returncode == 0
    assert Capture().leaked() == 409600


@pytest.mark.parametrize("megabytes", [*range(44, 100, 4), 120, 140, 200])
def test_a_limit_on_address_space_never_costs_the_status(megabytes):
    result = run_under(f"--as={megabytes << 20}", "sh", "-c", f"{build('baseline')}; exit 7")
    assert (result.returncode, result.stdout) == (7, "ok\n"), result.stderr
    assert "LeakHere" in result.stderr or (
        megabytes < 200 and re.search("ulimit|dowse symbolize", result.stderr)
    )


def test_the_collector_runs_out_of_descriptors():
    script = "mkfifo p; exec 3<>p; for i in $(seq 60); do head -n1 <&3 & done; seq 60 >&3; wait"
    result = run_under("--nofile=24", "sh", "-c", script.replace("head -n1", "sh -c 'read x'"))
    assert result.returncode == 0 and "ulimit -n" in result.stderr
