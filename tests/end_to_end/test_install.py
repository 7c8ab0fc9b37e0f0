"""What `./dev package` and `cmake --install` give to somebody without the checkout."""

import re
import shutil
from pathlib import Path

import pytest
from harness import DOWSE, LIBRARIES, ROOT, Capture, build, succeed
from libcs import Libc
from running import NOBODY, Attachment, Target, as_user, needs_root, publish

BUILD = DOWSE.parent.parent
API = """dowse_agent_backend dowse_agent_obey dowse_counter_define dowse_counters_reserve
dowse_counters_set dowse_embed dowse_embed_fd dowse_heap_allocated
dowse_heap_allocated_from dowse_heap_freed dowse_heap_register dowse_label_begin
dowse_label_end dowse_log dowse_mark dowse_metadata dowse_name_code dowse_now
dowse_recording_flag dowse_sample dowse_span_clock dowse_span_record
dowse_synthetic_address""".split()


def profiles_as_another_user(prefix):
    _, program, puppet = publish(build("lost_list"), build("puppet"))
    shutil.rmtree("lib")
    dowse, user = Path(prefix, "bin/dowse").resolve(), as_user(NOBODY)
    succeed(*user, dowse, "run", "--leaks", "-o", "run.dowse", "--", program)
    assert Capture("run.dowse").verdicts()["Chain"]["verdict"] == "lost"
    target = Target(puppet, wrapper=user)
    attachment = Attachment(target.pid, "--exact", program=dowse)
    target.do("leak 99")
    assert attachment.finish().leaked() == 99


@needs_root
@pytest.mark.parametrize("kind", ["DEB", "TGZ"])
def test_a_package_works_wherever_it_is_unpacked(kind):
    succeed("cpack", "--config", BUILD / "CPackConfig.cmake", "-G", kind, "-B", Path.cwd())
    (package,) = [*Path().glob("*.deb"), *Path().glob("*.tar.gz")]
    if kind == "DEB":
        assert "libsqlite3-0" in succeed("dpkg-deb", "--field", package, "Depends")
        assert "Inst dowse" in succeed(
            "apt-get", "install", "--simulate", "--reinstall", package.resolve()
        )
        succeed("dpkg-deb", "--extract", package, ".")
    else:
        Path("usr").mkdir()
        succeed("tar", "xf", package, "--strip-components=1", "-C", "usr")
    profiles_as_another_user("usr")
    assert "dowse ctl start" in Path("usr/share/man/man1/dowse.1").read_text()


@needs_root
def test_the_installed_tree_needs_nothing_of_the_system():
    """In a root that has only musl."""
    succeed("cmake", "--install", BUILD, "--prefix", "root/opt")
    shutil.copy(Libc("musl").build("baseline"), "root/program")
    for folder in "lib", "proc":
        Path("root", folder).mkdir()
    shutil.copy("/lib/ld-musl-x86_64.so.1", "root/lib")
    inside = ["unshare", "--pid", "--fork", "--root=root", "--mount-proc", "/opt/bin/dowse"]
    assert succeed(*inside, "run", "--exact", "-o/test.dowse", "--", "/program") == "ok\n"
    assert Capture("root/test.dowse").leaked() == 409600
    assert "LeakHere" in succeed(*inside, "report", "/test.dowse")
    assert Path("root/opt/share/doc/dowse/licences/libc6").exists()


def test_a_preload_is_for_the_program_alone():
    succeed("cmake", "--install", BUILD, "--prefix", "usr")
    command = [
        "usr/bin/dowse",
        "run",
        "-q",
        "--",
        "sh",
        "-c",
        "env; grep -c jemalloc /proc/$PPID/maps || true",
    ]
    said = succeed(*command, env={"LD_PRELOAD": "libjemalloc.so.2"})
    assert re.search("^LD_PRELOAD=.*libjemalloc", said, re.M) and said.endswith("\n0\n")
    assert "DOWSE_PROGRAMS" not in said


@needs_root
@pytest.mark.soak
def test_a_clone_builds_and_installs():
    succeed("git", "clone", ROOT.as_uri(), "clone")
    succeed(
        "cmake",
        "-S",
        "clone",
        "-B",
        "clone/build",
        "-GNinja",
        "-DDOWSE_UNITY=ON",
        "-DDOWSE_TESTS=OFF",
    )
    succeed("cmake", "--build", "clone/build", "-j2", timeout=None)
    succeed("cmake", "--install", "clone/build", "--prefix", "usr")
    shutil.rmtree("clone")
    profiles_as_another_user("usr")


def test_outside_projects_find_a_moved_install():
    succeed("cmake", "--install", BUILD, "--prefix", "first")
    prefix = Path("first").rename("moved").resolve()
    source = ROOT / "examples/events.c"
    Path("CMakeLists.txt").write_text(
        f"""cmake_minimum_required(VERSION 3.16)
        project(outside C)
        find_package(dowse 0.1 REQUIRED)
        add_executable(outside {source})
        target_link_libraries(outside dowse::dowse)"""
    )
    succeed("cmake", ".", "-GNinja", f"-DCMAKE_PREFIX_PATH={prefix}")
    succeed("cmake", "--build", ".")
    flags = succeed("pkg-config", "--cflags", "--libs", prefix / "lib/pkgconfig/dowse.pc").split()
    succeed("cc", source, *flags, f"-Wl,-rpath,{prefix}/lib", "-o", "plain")
    for program in ("./outside", "./plain"):
        succeed(prefix / "bin/dowse", "run", "-o", "test.dowse", "--", program)
        assert Capture().report()["marks"][0]["count"] == 200


def test_the_library_exports_exactly_its_api():
    exported = succeed(
        "nm", "-D", "--defined-only", "--format=just-symbols", LIBRARIES / "libdowse.so.1"
    )
    assert sorted(exported.split()) == API


def test_every_help_has_an_example_with_known_options():
    commands = re.findall(r"^  ([a-z]+) ", succeed(DOWSE, "--help"), re.MULTILINE)
    assert "pull" in commands
    for command in [*commands, "ctl list", "ctl start", "ctl stop", "ctl dump"]:
        text, _, example = succeed(DOWSE, *command.split(), "--help").partition("Example: dowse ")
        assert example.startswith(command)
        assert all(option in text for option in re.findall(r"--[a-z-]+", example.split(" -- ")[0]))


@pytest.mark.parametrize(
    "typed, offered",
    [("le", "leaks"), ("run --lea", "--leaks"), ("ctl sta", "start"), ("ctl dump --a", "--as")],
)
def test_completion(typed, offered):
    count = len(typed.split())
    bash = f'. {ROOT}/packaging/completion.bash; COMP_WORDS=({DOWSE} {typed}); COMP_CWORD={count}; _dowse {DOWSE}; echo "${{COMPREPLY[@]}}"'
    assert succeed("bash", "-c", bash).split() == [offered]
    zsh = f"""compadd() {{ print -- ${{(P)2}} }}; words=({DOWSE} {typed}); CURRENT={count + 1}; PREFIX=$words[-1]
        () {{ . {ROOT}/packaging/completion.zsh }}"""
    assert offered in succeed("zsh", "-fc", zsh).split()
