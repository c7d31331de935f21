"""A program that never uses CUDA does not notice the shim."""

import contextlib
import os
import subprocess
import sys
from pathlib import Path

import pytest
from support.harness import SHIM

pytestmark = pytest.mark.sim_only

# These keep the JVM's threads and open files the same from run to run.
STEADY_JVM = ["-J-Xint", "-J-XX:+UseSerialGC", "-J-XX:-UseContainerSupport", "-J-XX:-UsePerfData"]
PYTHON = "import ctypes, ssl, sys; print(ctypes.CDLL(None).abs(-3), len(sys.stdin.read()))"

# Each reads its standard input to the end.
PROGRAMS = {
    "bash": (["bash", "-c", "mapfile lines; echo ${#lines[@]}; ls /"], ""),
    "python": ([sys.executable, "-c", PYTHON], ""),
    "git": (["git", "hash-object", "--stdin"], ""),
    "make": (["make", "-f", "/dev/stdin"], "all:;@echo made\n"),
    "java": (["keytool", *STEADY_JVM, "-printcert"], ""),
}


def open_files(process):
    files = []
    for descriptor in (process / "fd").iterdir():
        with contextlib.suppress(FileNotFoundError):
            files.append(os.readlink(descriptor).partition(":")[0])
    return sorted(files)


def observe(command, text, env, folder):
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen(command, env=env, cwd=folder, text=True, **pipes) as child:
        # More than a pipe holds, so the program is under way when this returns.
        child.stdin.write(text + ("#" * 63 + "\n") * 4096)
        child.stdin.flush()
        process = Path("/proc") / str(child.pid)
        mappings = (process / "maps").read_text().splitlines()
        facts = {
            "threads": len(list((process / "task").iterdir())),
            "files": open_files(process),
            "libraries": {line.split()[-1] for line in mappings if ".so" in line},
            "signals": [x for x in (process / "status").read_text().split("\n") if "SigCgt" in x],
        }
        return facts | {"output": child.communicate(timeout=120), "status": child.returncode}


@pytest.mark.parametrize("name", PROGRAMS)
def test_nothing_changes(run, tmp_path, name):
    # Even the most talkative settings, and a bad one, are not read.
    settings = {"LOGINFO_DBG": 3, "LOGDEST_DBG": tmp_path / "log", "POOL": "misspelt"}
    stock = observe(*PROGRAMS[name], run.environment(shim=False), tmp_path)
    shimmed = observe(*PROGRAMS[name], run.environment(settings=settings), tmp_path)
    assert stock["output"][0]
    assert shimmed == stock | {"libraries": stock["libraries"] | {str(SHIM)}}
    assert not list(tmp_path.iterdir())
