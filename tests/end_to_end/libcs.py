"""Builds test programs for other C libraries, which then run under those libraries' loaders."""

import os
from pathlib import Path

import pytest
from harness import build, header, made_by, source_of

# Each subfolder holds one version, and `compiler` a g++ for the oldest. .ci/run shows how to get them.
GLIBCS = Path(os.environ.get("DOWSE_TEST_GLIBCS", "/nonexistent"))


def find(folder, pattern):
    found = sorted((GLIBCS / folder).glob(pattern))
    if not found:
        pytest.skip("takes DOWSE_TEST_GLIBCS")
    return found[0]


class Libc:
    """`version` is "musl", or a glibc's: a number, or "newest"."""

    def __init__(self, version):
        self.version = version
        self.is_old = version < "2.36" or version == "musl"

    def can_build(self, name):
        """A program's header may say `needs: glibc`, or `needs: glibc 2.34`."""
        needs = header(source_of(name), "needs")
        return not needs or (self.version != "musl" and f"glibc {self.version}" >= needs)

    def build(self, name, *flags):
        compiler = str(find("compiler", "bin/*-g++")) if self.is_old else "g++"
        # The old compiler's headers and libc lack the later functions.
        needs_later = header(source_of(name), "needs").startswith("glibc ")
        unit = build(name, "-c", "-fPIC", *flags, compiler="g++" if needs_later else compiler)
        flags = [*header(source_of(name), "flags").split(), *flags]
        if self.version == "musl":
            runtime = [
                find("compiler", f"lib/gcc/*/*/{one}") for one in ("libstdc++.a", "libgcc_eh.a")
            ]
            runtime.insert(0, build("glibc_names", "-c", "-fPIC", compiler=compiler))
            return made_by(["musl-gcc", unit, *runtime, "-Wl,--eh-frame-hdr", *flags], name)
        folder = find(self.version, "**/libc.so.6").parent.resolve()
        loader = f"-Wl,--dynamic-linker={folder}/ld-linux-x86-64.so.2,-rpath={folder}"
        libraries = ["-pthread", "-Wl,--no-as-needed", "-ldl", "-lrt", "-lm"]
        if needs_later and self.is_old:
            libraries += [folder / "libc.so.6", "-Wl,--allow-shlib-undefined"]
        return made_by(
            [compiler, unit, loader, "-Wl,--disable-new-dtags", *libraries, *flags], name
        )
