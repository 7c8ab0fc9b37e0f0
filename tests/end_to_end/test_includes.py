"""The sources keep to their declared layers, and the check of that can fail."""

import subprocess
from pathlib import Path

import pytest
from harness import PYTHON, ROOT

DECLARATIONS = {
    "wire": "dowse_header_library(wire)",
    "agent": "dowse_inside_library(agent LAYERS hooks transport USES dowse_wire)",
    "base": "dowse_library(base USES fmt::fmt)",
    "capture": "dowse_library(capture USES dowse_base)",
    "collector": "dowse_library(collector\n  LAYERS rings heap  # In order.\n  USES dowse_capture)",
}
SUB_FOLDERS = ["agent/hooks", "agent/transport", "collector/rings", "collector/heap"]


def check(*arguments: str) -> subprocess.CompletedProcess[str]:
    command = [PYTHON, str(ROOT / "tools/check_includes.py"), *arguments]
    return subprocess.run(command, capture_output=True, text=True)


def check_tree(files: dict[str, str]) -> subprocess.CompletedProcess[str]:
    lists = {f"{name}/CMakeLists.txt": text for name, text in DECLARATIONS.items()}
    headers = {f"{folder}/a.h": "" for folder in [*DECLARATIONS, *SUB_FOLDERS]}
    for name, text in (lists | headers | files).items():
        Path("src", name).parent.mkdir(parents=True, exist_ok=True)
        Path("src", name).write_text(text + "\n")
    return check("src")


def test_the_sources_keep_to_their_layers() -> None:
    result = check()
    assert result.returncode == 0, result.stderr


def test_includes_that_go_the_right_way_pass() -> None:
    result = check_tree(
        {
            "collector/b.cc": '#include "collector/rings/a.h"\n#include "base/a.h"',
            "collector/rings/b.cc": '#include "collector/heap/a.h"\n#include <fmt/core.h>',
            "agent/hooks/b.cc": '#include "agent/hooks/a.h"\n#include "wire/a.h"',
            "agent/transport/b.cc": "#include <sys/mman.h>\n#include <atomic>",
        }
    )
    assert (result.returncode, result.stderr) == (0, "")


@pytest.mark.parametrize(
    "source, header, fault",
    [
        ("base/b.h", '"capture/a.h"', "base does not use capture"),
        ("base/b.h", "<capture/a.h>", "base does not use capture"),
        ("base/b.h", '"../capture/a.h"', "paths must start from src/"),
        ("collector/heap/b.cc", '"collector/rings/a.h"', "heap may use only heap"),
        ("collector/rings/b.cc", '"collector/a.h"', "rings may use only rings, heap"),
        ("agent/transport/b.cc", '"agent/hooks/a.h"', "transport may use only transport"),
        ("agent/hooks/b.cc", '"base/a.h"', "agent does not use base"),
        ("agent/hooks/b.cc", "<fmt/core.h>", "agent may use only libc"),
        ("wire/b.h", "<absl/types/span.h>", "wire may use only libc"),
    ],
)
def test_a_wrong_way_include_is_rejected(source: str, header: str, fault: str) -> None:
    result = check_tree({source: f"#include {header}"})
    assert result.returncode == 1
    assert result.stderr == f"src/{source}:1: includes {header[1:-1]}, but {fault}\n"


@pytest.mark.parametrize(
    "name, text, fault",
    [
        ("collector/locks/a.h", "", "LAYERS lacks locks"),
        ("nowhere/a.h", "", "declares no library"),
        ("base/CMakeLists.txt", "dowse_library(base USES dowse_collector)", "in a circle"),
        ("wire/CMakeLists.txt", "dowse_header_library(wire USES dowse_base)", "cannot use base"),
    ],
)
def test_an_unsound_declaration_is_rejected(name: str, text: str, fault: str) -> None:
    result = check_tree({name: text})
    assert result.returncode == 1 and fault in result.stderr
