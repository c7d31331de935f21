"""Starts built programs on the simulator or a GPU, with or without the shim.

def test_example(run):
    result = run("scenarios/pools", "all_in_pool", settings={"POOL": "owner"}, devices=2, log=1)
    assert result.outcomes == {"all_in_pool": "right"}
    assert result.paths[-1] == "owner"
"""

import functools
import json
import os
import re
import shlex
import subprocess
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD_DIR = (ROOT / os.environ.get("BUILD_DIR", "build")).resolve()
SHIM = BUILD_DIR / "libxtfix.so"
XTFIX = BUILD_DIR / "xtfix"
SIM_DIR = BUILD_DIR / "test" / "sim"

# Streams that share a hardware queue wait for one another, which can hide a race. More queues make
# a context slow to start, so pass this as `env` only where a call must overtake a gate.
MANY_QUEUES = {"CUDA_DEVICE_MAX_CONNECTIONS": 32}

WARNING_PREFIX = "xtfix: warning: "
SANITIZER_REPORT = re.compile(r"(ERROR|WARNING): \w+Sanitizer|: runtime error: ")


def program_path(program):
    """A Path is taken as it is; "folder/name" is a program built under test/."""
    return program if isinstance(program, Path) else BUILD_DIR / "test" / program


@functools.cache
def sanitizer_runtimes():
    """The ASan or TSan library of a sanitizer build, which must be loaded before all others."""
    if not SHIM.exists():
        return ()
    listing = subprocess.run(["ldd", SHIM], capture_output=True, text=True, check=True).stdout
    return tuple(re.findall(r"lib[at]san\.so\S* => (\S+)", listing))


def parse_records(text):
    return [json.loads(line) for line in text.splitlines() if line.startswith("{")]


@dataclass(repr=False)
class Result:
    command: str
    returncode: int  # negative for a signal
    stdout: str
    stderr: str
    log: str  # the log file's text, if run() was given `log`

    def __repr__(self):
        parts = {"stdout": self.stdout, "stderr": self.stderr, "log": self.log}
        shown = "".join(f"--- {name}\n{text[-4000:]}" for name, text in parts.items() if text)
        return f"{self.command}\nexit status {self.returncode}\n{shown}"

    @functools.cached_property
    def records(self):
        """The JSON Lines records of the log file, or else of standard error."""
        return parse_records(self.log or self.stderr)

    @property
    def calls(self):
        """The records of the Xt routines."""
        return [r for r in self.records if r.get("type") == "call" and "path" in r]

    @property
    def paths(self):
        return [call["path"] for call in self.calls]

    @property
    def warnings(self):
        """The message of each warning, in either format."""
        lines = (self.log + self.stderr).splitlines()
        plain = [x.removeprefix(WARNING_PREFIX) for x in lines if x.startswith(WARNING_PREFIX)]
        return plain + [r["message"] for r in self.records if r.get("type") == "warning"]

    @property
    def outcomes(self):
        """What the program printed with test_outcome(), by name."""
        return dict(re.findall(r"^outcome (\S+): (.*)$", self.stdout, re.MULTILINE))

    @property
    def counters(self):
        """What the program last printed with test_print_counters(); empty without the shim."""
        found = re.findall(r"^counter (\w+): (-?\d+)$", self.stdout, re.MULTILINE)
        return {name: int(value) for name, value in found}


@dataclass
class Runner:
    backend: str
    folder: Path
    logs: int = 0

    def environment(self, *, shim=True, settings=None, preload=(), env=None, **simulator):
        """The environment of a run, for tests that start the process themselves."""
        ours = ("XTFIX_", "CUSIM_", "LD_PRELOAD")
        result = {k: v for k, v in os.environ.items() if not k.startswith(ours)}
        if self.backend == "sim":
            search = [str(SIM_DIR), result.get("LD_LIBRARY_PATH")]
            result["LD_LIBRARY_PATH"] = ":".join(filter(None, search))
            result["OPENBLAS_NUM_THREADS"] = "1"  # its idle threads spin
            result |= {f"CUSIM_{k.upper()}": str(v) for k, v in simulator.items() if v is not None}
        else:
            assert simulator in ({}, {"devices": 1}), f"mark this test sim_only: {simulator}"
        result.setdefault("TSAN_OPTIONS", "atexit_sleep_ms=0")  # a second for each process
        libraries = [*preload, *([SHIM] if shim else [])]
        for library in libraries:
            assert os.path.exists(library) or "/" not in str(library), f"{library} is not built"
        if libraries:
            result["LD_PRELOAD"] = ":".join(map(str, [*sanitizer_runtimes(), *libraries]))
        result |= {f"XTFIX_{name}": str(value) for name, value in (settings or {}).items()}
        return result | {name: str(value) for name, value in (env or {}).items()}

    def __call__(self, program, *args, log=None, check=True, timeout=120, cwd=None, **options):
        """Runs `program` (see program_path) to its end and returns a Result.

        shim      False leaves the shim out
        settings  the shim's variables without their prefix: {"POOL": "owner"}
        log       a level: log as JSON Lines to a file of this run's own
        preload   more libraries, loaded before the shim
        env       more variables
        check     False allows an exit status other than 0; a sanitizer's report never is
        devices, peer, memory, driver_version, fail_call, fail_from, fail_named, report
                  the simulator's CUSIM_ variables
        """
        self.logs += 1
        log_file = self.folder / f"log-{self.logs}.jsonl"
        if log is not None:
            logging = {"LOGINFO_DBG": log, "LOGFORMAT": "jsonl", "LOGDEST_DBG": log_file}
            options["settings"] = logging | (options.get("settings") or {})
        env = self.environment(**options)
        argv = [str(program_path(program)), *map(str, args)]
        try:
            done = subprocess.run(
                argv,
                check=False,
                env=env,
                cwd=cwd or self.folder,
                capture_output=True,
                timeout=timeout,
            )
            status, output, hung = done.returncode, (done.stdout, done.stderr), False
        except subprocess.TimeoutExpired as expired:
            status, output, hung = -9, (expired.stdout, expired.stderr), True
        changed = [f"{k}={v}" for k, v in env.items() if os.environ.get(k) != v]
        result = Result(
            shlex.join(["env", *changed, *argv]),
            status,
            *((stream or b"").decode(errors="replace") for stream in output),
            log_file.read_text(errors="replace") if log_file.exists() else "",
        )
        print(result)  # pytest shows it if the test fails
        if hung:
            raise AssertionError(f"{argv[0]} was still running after {timeout} s")
        if SANITIZER_REPORT.search(result.stderr):
            raise AssertionError(f"a sanitizer reported a fault:\n{result.stderr[:8000]}")
        if check and status != 0:
            raise AssertionError(f"{argv[0]} ended with status {status}: {result.stderr[-1000:]}")
        return result
