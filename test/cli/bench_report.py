"""Measures `xtfix report` on long traces: python3 test/cli/bench_report.py [RECORDS...]

The trace is written by the library: the test job on the simulator, at level 3 and at level 1,
where every record is a long one. The records are repeated through a pipe with fresh addresses, and
a thousand allocations stay live throughout.
Time is the reader's own CPU time, so a busy machine changes it little.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from command import JOB, XTFIX, alloc, encode
from support.harness import Runner

LIVE_ALLOCATIONS = 1000


def record_job(level):
    with tempfile.TemporaryDirectory() as folder:
        trace = Path(folder) / "trace.jsonl"
        settings = {"LOGINFO_DBG": level, "LOGFORMAT": "jsonl", "LOGDEST_DBG": trace}
        env = Runner("sim", Path(folder)).environment(settings=settings, devices=2)
        subprocess.run([JOB, "clean", "50"], env=env, stdout=subprocess.DEVNULL, check=True)
        return trace.read_bytes().splitlines(keepends=True)[1:]


def peak_kib(pid):
    status = Path(f"/proc/{pid}/status").read_text()
    return int(status.split("VmHWM:")[1].split()[0])


def measure(lines, count):
    reader = subprocess.Popen([XTFIX, "report", "-"], stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    size = reader.stdin.write(encode(alloc(16 * i + 16, 16) for i in range(LIVE_ALLOCATIONS)))
    for turn, left in enumerate(range(count - LIVE_ALLOCATIONS, 0, -len(lines))):
        block = b"".join(lines[:left])
        size += reader.stdin.write(block.replace(b'"pointer":"0x7', b'"pointer":"0x%x' % turn))
    peak = peak_kib(reader.pid)
    reader.stdin.close()
    output = reader.stdout.read()
    _, reader.returncode, usage = os.wait4(reader.pid, 0)
    assert reader.returncode == 0 and output.startswith(b"%d records " % count), output[:200]
    seconds = usage.ru_utime + usage.ru_stime
    print(
        f"{count:>10,} records, {size / 1e6:6,.0f} MB: {seconds:6.2f} s, "
        f"{count / seconds:9,.0f} records/s, peak memory {peak / 1024:.1f} MiB"
    )


if __name__ == "__main__":
    for log_level in (3, 1):
        print(f"level {log_level}")
        job = record_job(log_level)
        for records in map(int, sys.argv[1:] or [1_000_000, 10_000_000]):
            measure(job, records)
