"""Usage: workload.py torch|jax|cupy|numba

A correct program for each framework, with one Xt call on the framework's memory. Its outcome is a
digest of every result, which the shim must not change.
"""

import hashlib
import sys

import numpy as np
from xt import N, Xt, report

INPUT = np.random.default_rng(1).standard_normal((N, N), dtype=np.float32)


def xt_square(address):
    """The square of a matrix on the device, into host memory."""
    result = np.zeros_like(INPUT)
    Xt().sgemm(address, address, result.ctypes.data)
    assert np.allclose(result, INPUT @ INPUT, atol=1e-2)
    return result


def run_torch():
    import torch

    x = torch.from_numpy(INPUT).cuda()
    stream = torch.cuda.Stream()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        state = torch.tanh(x @ x)
    torch.cuda.synchronize()

    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, stream=stream):
        state.copy_(torch.tanh(state @ x / N))
    for _ in range(3):
        graph.replay()

    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        profiled = torch.relu(state @ x)
        torch.cuda.synchronize()
    kernels = [e.name for e in profile.events() if e.device_type == torch.autograd.DeviceType.CUDA]
    assert kernels, "the profiler saw no kernel"
    return [state.cpu(), profiled.cpu(), len(kernels), xt_square(x.data_ptr())]


def run_jax():
    import jax

    x = jax.device_put(INPUT, jax.devices("gpu")[0])
    result = jax.jit(lambda v: jax.numpy.tanh(v @ v).sum(axis=0))(x)
    jax.block_until_ready((x, result))
    return [result, xt_square(x.unsafe_buffer_pointer())]


def run_cupy():
    import cupy

    pool = cupy.cuda.MemoryAsyncPool()
    with cupy.cuda.using_allocator(pool.malloc), cupy.cuda.Stream(non_blocking=True) as stream:
        x = cupy.asarray(INPUT)
        result = cupy.tanh(x @ x).get()
        stream.synchronize()
        return [result, xt_square(x.data.ptr)]


def run_numba():
    np.row_stack = np.vstack  # numba-cuda 0.30 needs this name, which NumPy 2.5 has dropped
    from numba import cuda

    @cuda.jit
    def scale_by_row(source, target):
        row, column = cuda.blockIdx.x, cuda.threadIdx.x
        target[row, column] = source[row, column] * row

    stream = cuda.stream()
    x = cuda.to_device(INPUT, stream=stream)
    y = cuda.device_array_like(x, stream=stream)
    scale_by_row[N, N, stream](x, y)
    stream.synchronize()
    return [y.copy_to_host(), xt_square(x.__cuda_array_interface__["data"][0])]


def main(name):
    workload = {"torch": run_torch, "jax": run_jax, "cupy": run_cupy, "numba": run_numba}[name]
    digests = [hashlib.sha256(np.asarray(result).tobytes()).hexdigest() for result in workload()]
    report(name, " ".join(digest[:16] for digest in digests))


if __name__ == "__main__":
    main(sys.argv[1])
