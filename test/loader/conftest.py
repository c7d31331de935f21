"""The `platform` fixture: host.c and the stand-in libraries, under each loader and processor."""

from dataclasses import dataclass
from pathlib import Path

import pytest
from support.harness import BUILD_DIR, ROOT, Runner, sanitizer_runtimes

OLD_GLIBC = ROOT / ".deps" / "sysroot-2.28" / "lib64"


@dataclass
class Platform:
    run: Runner
    name: str
    build: Path
    shim: Path

    def file(self, name):
        return self.shim if name == "shim" else self.build / "test" / "loader" / name

    def command(self, program, preload):
        """The words that start a program, and the options of `run` that go with them."""
        preloaded = ":".join(map(str, preload))
        if self.name == "aarch64":
            emulator = [Path("qemu-aarch64"), "-L", "/usr/aarch64-linux-gnu"]
            return [*emulator, "-E", f"LD_PRELOAD={preloaded}", program], {}
        if self.name == "glibc228":
            loader = [OLD_GLIBC / "ld-linux-x86-64.so.2", "--library-path", OLD_GLIBC]
            return [*loader, program], {"preload": preload}
        return [program], {"preload": preload}

    def __call__(self, *steps, host="host", preload=("shim",), env=None, **options):
        """Takes host.c's steps, in the folder of the stand-ins."""
        assert self.file(host).exists(), f"{self.build} is not built; scripts/test does that"
        command, more = self.command(self.file(host), [self.file(name) for name in preload])
        # A sanitizer's own dlopen hook loses the caller's run path.
        search = self.file(host).parent if sanitizer_runtimes() else ""
        return self.run(
            *command,
            *steps,
            shim=False,
            cwd=self.file(host).parent,
            env={"LD_LIBRARY_PATH": search} | (env or {}),
            **{"log": 3} | more | options,
        )

    def check(self, *steps, arrive, seen, neighbours=("shim",), **options):
        """The same calls `arrive` with and without the shim, which has `seen` these in silence."""
        others = [name for name in neighbours if name != "shim"]
        assert self(*steps, preload=others, **options).stdout.splitlines() == arrive
        result = self(*steps, preload=neighbours, **options)
        assert result.stdout.splitlines() == arrive
        assert [r["fn"] for r in result.records if r["type"] == "call"] == seen
        assert not result.warnings and not result.stderr
        return result


@pytest.fixture(params=["native"] + ([] if sanitizer_runtimes() else ["O0", "glibc228", "aarch64"]))
def platform(request, run):
    name = request.param
    build = BUILD_DIR if name in ("native", "O0") else ROOT / f"build-{name}"
    shim = build / ("test/loader/libxtfix_O0.so" if name == "O0" else "libxtfix.so")
    return Platform(run, name, build, shim)
