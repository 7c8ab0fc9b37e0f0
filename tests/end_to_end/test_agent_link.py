"""The link through which an agent with an awkward path is preloaded."""

import os
import shutil
from pathlib import Path

import pytest
from harness import Capture, build, execute, succeed
from running import as_user, needs_root, publish, start

pytestmark = needs_root
USER, OTHER = 60001, 60002


class Machine:
    """A mount namespace with an empty /tmp and /run, and dowse in "/run/work/a b"."""

    def __init__(self):
        publish(build("names"))
        os.mkdir("a b")
        for folder in ("bin", "lib"):
            shutil.move(folder, "a b")
        script = f"""mount -t tmpfs -o mode=755 run /run && mkdir /run/work /run/home &&
            mount --bind . /run/work && mount -t tmpfs tmp /tmp && chown {USER} /run/home &&
            echo ready && exec cat"""
        holder = start("unshare", "--mount", "sh", "-c", script)
        assert holder.stdout.readline() == "ready\n"
        self.enter = ["nsenter", "--mount", "--target", holder.pid, "env", "-C", "/run/work"]
        self.enter += ["-u", "XDG_CACHE_HOME", "-u", "XDG_RUNTIME_DIR"]

    def shell(self, user, script):
        return execute(*self.enter, *as_user(user), "sh", "-c", script)

    def link(self, user, home):
        """Also checks that the agent was loaded through it."""
        command = ["a b/bin/dowse", "run", "-o", "test.dowse", "--exact", "--", "sh", "-c"]
        command += ['echo "$LD_PRELOAD"; exec "a b"/bin/names-*']
        said = succeed(*self.enter, f"HOME={home}", *as_user(user), *command)
        assert "shop::Label" in Capture().sites("--metric=live")
        return Path(said.split()[0])


@pytest.mark.parametrize("user, folder", [(0, "/run/dowse"), (USER, "/run/home/.cache/dowse")])
def test_nobody_else_can_make_it_even_once_it_is_removed(user, folder):
    machine = Machine()
    link = machine.link(user, "/run/home")
    assert link.is_relative_to(folder) and link == machine.link(user, "/run/home")
    assert machine.shell(0, f"rm -r {folder}").returncode == 0
    assert "Permission denied" in machine.shell(OTHER, f"mkdir -p {link.parent}").stderr


def test_without_a_folder_of_its_own_its_name_is_a_secret():
    machine = Machine()
    link = machine.link(USER, "/tmp")
    assert link == machine.link(USER, "/tmp")
    outer = link.parent.parent
    seen = machine.shell(OTHER, "find /tmp").stdout
    assert str(outer) in seen and link.parent.name not in seen

    assert machine.shell(0, f"rm -r {outer}").returncode == 0
    assert machine.shell(OTHER, f"mkdir {outer}").returncode == 0
    assert not machine.link(USER, "/tmp").is_relative_to(outer)
