"""Usage: late_writer.py torch|cupy|cuda_python

The framework writes A on a stream of its own, and Xt is called before that has happened.
"""

import struct
import sys

import numpy as np
from xt import N, Xt, check, delay, report


class Torch:
    def __init__(self):
        import torch

        self.torch = torch
        self.stream = torch.cuda.Stream()
        self.stream_handle = self.stream.cuda_stream
        with torch.cuda.stream(self.stream):
            self.matrices = [torch.empty(N, N, device="cuda") for _ in range(3)]
        self.addresses = [matrix.data_ptr() for matrix in self.matrices]

    def fill(self, index, value):
        with self.torch.cuda.stream(self.stream):
            self.matrices[index].fill_(value)

    def read_c(self):
        self.stream.synchronize()
        return self.matrices[2].cpu().numpy()


class Cupy:
    def __init__(self):
        import cupy

        self.pool = cupy.cuda.MemoryAsyncPool()
        cupy.cuda.set_allocator(self.pool.malloc)
        self.stream = cupy.cuda.Stream(non_blocking=True)
        self.stream.use()
        self.stream_handle = self.stream.ptr
        self.matrices = [cupy.empty((N, N), dtype="float32") for _ in range(3)]
        self.addresses = [matrix.data.ptr for matrix in self.matrices]

    def fill(self, index, value):
        self.matrices[index].fill(value)

    def read_c(self):
        self.stream.synchronize()
        return self.matrices[2].get()


class CudaPython:
    def __init__(self):
        from cuda.bindings import driver

        self.driver = driver
        self.call("cuInit", 0)
        self.call(
            "cuCtxSetCurrent", self.call("cuDevicePrimaryCtxRetain", self.call("cuDeviceGet", 0))
        )
        flags = driver.CUstream_flags.CU_STREAM_NON_BLOCKING.value
        self.stream_handle = self.call("cuStreamCreate", flags)
        self.addresses = [
            self.call("cuMemAllocAsync", 4 * N * N, self.stream_handle) for _ in range(3)
        ]

    def call(self, name, *arguments):
        status, *results = getattr(self.driver, name)(*arguments)
        check(int(status))
        return results[0] if results else None

    def fill(self, index, value):
        (bits,) = struct.unpack("I", struct.pack("f", value))
        self.call("cuMemsetD32Async", self.addresses[index], bits, N * N, self.stream_handle)

    def read_c(self):
        self.call("cuStreamSynchronize", self.stream_handle)
        c = np.empty((N, N), dtype=np.float32)
        self.call("cuMemcpyDtoH", c.ctypes.data, self.addresses[2], c.nbytes)
        return c


def main(name):
    framework = {"torch": Torch, "cupy": Cupy, "cuda_python": CudaPython}[name]()
    xt = Xt()
    for index, value in enumerate((1.0, 3.0, -1.0)):
        framework.fill(index, value)
    framework.read_c()
    xt.sgemm(*framework.addresses)  # loads Xt's kernels, which would hide the race

    delay(framework.stream_handle)
    framework.fill(0, 2.0)
    xt.sgemm(*framework.addresses)
    report(name, "right" if (framework.read_c() == 6 * N).all() else "wrong")


if __name__ == "__main__":
    main(sys.argv[1])
