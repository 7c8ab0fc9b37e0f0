#!/usr/bin/env python3
"""Checks that each #include under src/ goes the way that its folder's CMakeLists.txt allows.

The linker does not: it finds a wrong-way call in whichever library happens to come later, and it
never sees a header. cmake/targets.cmake describes the declarations that are read here.

Usage: check_includes.py [SRC]
"""

import os
import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

DECLARATION = re.compile(r"^dowse_(inside_|header_)?library\(([^)]*)\)", re.MULTILINE)
INCLUDE = re.compile(r'\s*#\s*include\s*([<"])([^>"]+)[>"]')

# Those of libc and the kernel, and dowse's public API. A call into any other library is also a link
# error in the agent, but a header-only one would get through.
SYSTEM_FOLDERS = {"arpa", "asm", "bits", "dowse", "gnu", "linux", "net", "netinet", "sys"}


def is_decoder(path: Path) -> bool:
    """The one part of arch that uses a library."""
    return path.parts[0] == "arch" and path.name == "decoder.h"


@dataclass
class Folder:
    uses: list[str]
    layers: list[str]
    is_inside: bool  # Its code runs inside the profiled program.


def declaration_in(folder: Path) -> Folder | None:
    lists = folder / "CMakeLists.txt"
    found = DECLARATION.search(re.sub("#.*", "", lists.read_text())) if lists.exists() else None
    if not found:
        return None
    values: dict[str, list[str]] = {"USES": [], "LAYERS": [], "EXCEPT": []}
    current: list[str] = []
    for word in found[2].split():
        if word in values:
            current = values[word]
        else:
            current.append(word)
    uses = [name.removeprefix("dowse_") for name in values["USES"] if name.startswith("dowse_")]
    return Folder(uses, values["LAYERS"], is_inside=found[1] is not None)


class Tree:
    def __init__(self, root: Path) -> None:
        self.root = root
        self.names = sorted(path.name for path in root.iterdir() if path.is_dir())
        self.folders = {name: it for name in self.names if (it := declaration_in(root / name))}

    def used_by(self, name: str) -> set[str]:
        """Directly or not, as with CMake's PUBLIC."""
        used: set[str] = set()
        pending = [name]
        while pending:
            folder = self.folders.get(pending.pop())
            new = set(folder.uses if folder else []) - used
            used |= new
            pending += new
        return used

    def faults_of_declaration(self, name: str) -> Iterator[str]:
        folder = self.folders.get(name)
        if folder is None:
            yield "declares no library; see cmake/targets.cmake"
            return
        if name in self.used_by(name):
            yield "USES goes round in a circle"
        for other in folder.uses:
            if folder.is_inside and other in self.folders and not self.folders[other].is_inside:
                yield f"runs inside the program, and so cannot use {other}"
        if folder.layers:
            present = {path.name for path in (self.root / name).iterdir() if path.is_dir()}
            for layer in sorted(present ^ set(folder.layers)):
                yield f"LAYERS lacks {layer}" if layer in present else f"has no sub-folder {layer}"

    def fault_of_include(self, source: Path, header: Path, is_quoted: bool) -> str | None:
        """Both paths start from the root."""
        name, target = source.parts[0], header.parts[0]
        folder = self.folders[name]
        is_ours = len(header.parts) > 1 and (
            target in self.names if is_quoted else (self.root / header).exists()
        )
        if ".." in header.parts or (is_quoted and not is_ours):
            return "paths must start from src/"
        if not is_ours:
            is_system = len(header.parts) == 1 or target in SYSTEM_FOLDERS
            is_inside = folder.is_inside and not is_decoder(source)
            return None if is_system or not is_inside else f"{name} may use only libc"
        if folder.is_inside and is_decoder(header) and not is_decoder(source):
            return "the decoder is not for code inside the program"
        if target != name:
            return None if target in self.used_by(name) else f"{name} does not use {target}"
        layer = source.parts[1]
        if layer not in folder.layers:
            return None
        allowed = folder.layers[folder.layers.index(layer) :]
        return None if header.parts[1] in allowed else f"{layer} may use only {', '.join(allowed)}"

    def faults_of_file(self, source: Path) -> Iterator[str]:
        for number, line in enumerate((self.root / source).read_text().splitlines(), 1):
            found = INCLUDE.match(line)
            if found and (fault := self.fault_of_include(source, Path(found[2]), found[1] == '"')):
                yield f"{self.root / source}:{number}: includes {found[2]}, but {fault}"

    def faults(self) -> Iterator[str]:
        for name in self.names:
            for fault in self.faults_of_declaration(name):
                yield f"{self.root / name / 'CMakeLists.txt'}: {fault}"
        for name in self.folders:
            for path in sorted((self.root / name).rglob("*")):
                if path.suffix in (".cc", ".h"):
                    yield from self.faults_of_file(path.relative_to(self.root))


def main() -> int:
    own_sources = Path(os.path.relpath(Path(__file__).resolve().parents[1] / "src"))
    root = Path(sys.argv[1]) if len(sys.argv) > 1 else own_sources
    faults = list(Tree(root).faults())
    for fault in faults:
        print(fault, file=sys.stderr)
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
