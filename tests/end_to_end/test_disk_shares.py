"""Users share the daemon's folder, and none can crowd out another."""

import os
import re
from pathlib import Path

import pytest
from harness import build, wait_for
from running import Daemon, Target, as_user, ctl, needs_root, publish, try_ctl

pytestmark = needs_root
MODEST, GREEDY = 60001, 60002


class Folder:
    """A daemon with a cap of 1 MiB, and one small capture of the modest user's."""

    def __init__(self):
        _, self.puppet = publish(build("puppet"))
        self.daemon = Daemon("--max-disk=1M")
        self.kept = self.record_and_stop(MODEST)

    def record(self, user):
        target = Target(self.puppet, wrapper=as_user(user))
        return ctl("start", target.pid, user=as_user(user))[0]

    def record_and_stop(self, user):
        return Path(ctl("stop", self.record(user)["id"], user=as_user(user))[0]["file"])

    def finish(self):
        self.record(MODEST)
        self.daemon.finish()
        assert self.kept.exists() and self.kept.name not in "".join(self.deletions())

    def deletions(self):
        return re.findall(r"dowse: deleted .*", self.daemon.said)


def enlarge(path, size):
    with open(path, "r+b") as file:
        os.posix_fallocate(file.fileno(), 0, size)


def test_idle_recordings_take_no_room():
    folder = Folder()
    for _ in range(16):
        folder.record(GREEDY)
    folder.finish()
    assert folder.deletions() == []


def test_a_sparse_file_takes_no_room():
    folder = Folder()
    os.truncate(folder.record_and_stop(GREEDY), 1 << 40)
    os.truncate(folder.record(GREEDY)["file"], 1 << 40)
    folder.finish()
    assert folder.deletions() == []


@pytest.mark.parametrize("is_open", [False, True])
def test_an_enlarged_file_costs_only_its_owner(is_open):
    folder = Folder()
    older = folder.record_and_stop(GREEDY)
    file = Path(folder.record(GREEDY)["file"])
    enlarged = file if is_open else folder.record_and_stop(GREEDY)
    enlarge(enlarged, 2 << 20)
    wait_for(lambda: not enlarged.exists())
    folder.finish()
    (deletion,) = folder.deletions()
    assert str(enlarged) in deletion and f"user {GREEDY}" in deletion and "--max-disk" in deletion
    assert older.exists()


def test_only_the_user_over_the_share_loses_files_and_is_refused():
    folder = Folder()
    older = folder.record_and_stop(GREEDY)
    file = Path(folder.record(GREEDY)["file"])
    enlarge(file, 980 << 10)
    wait_for(lambda: not older.exists())
    target = Target(folder.puppet, wrapper=as_user(GREEDY))
    refused = try_ctl("start", target.pid, user=as_user(GREEDY))
    assert refused.returncode != 0 and "--max-disk" in refused.stderr
    assert file.exists()
    folder.finish()
