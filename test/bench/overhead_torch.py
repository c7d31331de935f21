"""Times PyTorch training steps for overhead.py, and answers as overhead_calls.c does."""

from __future__ import annotations

import ctypes
import functools
import json
import sys
import time
from collections.abc import Callable

import torch

# Batch and sequence length. The small step is bound by launches, the worst case for the shim.
SHAPES = {"step": (32, 256), "small_step": (1, 16)}
WIDTH = 512


def allocations_seen() -> int:
    counter = getattr(ctypes.CDLL(None), "xtfix_counter", None)
    if counter is None:
        return 0
    counter.restype = ctypes.c_longlong
    return int(counter(b"allocations"))


@functools.cache
def training_step(work: str) -> Callable[[], None]:
    torch.manual_seed(0)
    layers = (
        torch.nn.TransformerEncoderLayer(WIDTH, 8, batch_first=True, device="cuda")
        for _ in range(4)
    )
    model = torch.nn.Sequential(*layers)
    optimizer = torch.optim.AdamW(model.parameters())
    batch = torch.randn(*SHAPES[work], WIDTH, device="cuda")

    def step() -> None:
        optimizer.zero_grad()
        model(batch).square().mean().backward()
        optimizer.step()

    return step


def main() -> None:
    training_step("step")()  # before the first question, so that the processes start side by side
    for line in sys.stdin:
        work, count, _ = line.split()
        step = training_step(work)
        step()
        torch.cuda.synchronize()
        before, start = allocations_seen(), time.perf_counter_ns()
        for _ in range(int(count)):
            step()
        torch.cuda.synchronize()
        ns = (time.perf_counter_ns() - start) / int(count)
        seen = allocations_seen() - before
        print(json.dumps({"ns": ns, "allocations": seen, "hooked": seen > 0}), flush=True)


if __name__ == "__main__":
    main()
