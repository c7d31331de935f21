"""Usage: ctypes_race.py driver|torch

Writes A on a side stream and calls Xt through ctypes: first without a wait, then with one.
"""

import ctypes
import sys

from xt import N, Xt, check, process


class Driver:
    def __init__(self):
        self.cuda = ctypes.CDLL("libcuda.so.1")
        context, self.stream = ctypes.c_void_p(), ctypes.c_void_p()
        check(self.cuda.cuInit(0))
        check(self.cuda.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0))
        check(self.cuda.cuCtxSetCurrent(context))
        check(self.cuda.cuStreamCreate(ctypes.byref(self.stream), 1))
        self.addresses = [self.allocate() for _ in range(3)]

    def allocate(self):
        address = ctypes.c_void_p()
        check(self.cuda.cuMemAlloc_v2(ctypes.byref(address), ctypes.c_size_t(4 * N * N)))
        return address.value

    def write_a(self):
        a = ctypes.c_void_p(self.addresses[0])
        check(self.cuda.cuMemsetD32Async(a, 0, ctypes.c_size_t(N * N), self.stream))

    def wait(self):
        check(self.cuda.cuStreamSynchronize(self.stream))


class Torch:
    def __init__(self):
        import torch

        self.torch = torch
        self.stream = torch.cuda.Stream()
        self.matrices = [torch.ones(N, N, device="cuda") for _ in range(3)]
        self.addresses = [matrix.data_ptr() for matrix in self.matrices]

    def write_a(self):
        self.stream.wait_stream(self.torch.cuda.default_stream())
        with self.torch.cuda.stream(self.stream):
            self.matrices[0].fill_(2.0)

    def wait(self):
        self.torch.cuda.default_stream().wait_stream(self.stream)


def main(name):
    framework = {"driver": Driver, "torch": Torch}[name]()
    xt = Xt()
    process.xtfix_counter.restype = ctypes.c_longlong
    steps = {
        "untouched": [],
        "unawaited": [framework.write_a],
        "awaited": [framework.write_a, framework.wait],
    }
    for outcome, actions in steps.items():
        before = process.xtfix_counter(b"hazards")
        for action in actions:
            action()
        xt.sgemm(*framework.addresses)
        print(f"outcome {outcome}: {process.xtfix_counter(b'hazards') - before}")


if __name__ == "__main__":
    main(sys.argv[1])
