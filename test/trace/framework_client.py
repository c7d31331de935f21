"""Usage: framework_client.py torch|cupy|cuda_python WITNESS_LIBRARY LISTING

Does some work in a framework while CUPTI lists the driver calls. A query of a device that cannot
exist marks both ends of that time in the trace.
"""

import ctypes
import sys

MARKER_ORDINAL = 424242


def work_in_torch(torch):
    model = torch.nn.Sequential(torch.nn.Linear(64, 64), torch.nn.ReLU()).cuda()
    with torch.cuda.stream(torch.cuda.Stream()):
        for _ in range(5):
            model(torch.ones(32, 64).pin_memory().cuda(non_blocking=True)).sum().backward()
        torch.cuda.current_stream().record_event().synchronize()
    model[0].weight.grad.cpu()
    torch.cuda.synchronize()


def work_in_cupy(cupy):
    cupy.cuda.set_allocator(cupy.cuda.MemoryAsyncPool().malloc)
    with cupy.cuda.Stream(non_blocking=True) as stream:
        for _ in range(5):
            matrix = cupy.asarray([[1.0, 2.0], [3.0, 4.0]])
            (matrix @ matrix + cupy.zeros((2, 2))).get()
        stream.record().synchronize()


def work_in_cuda_python(driver):
    def call(name, *arguments):
        status, *results = getattr(driver, name)(*arguments)
        assert int(status) == 0, f"{name} returned {status}"
        return results[0] if results else None

    device = call("cuDeviceGet", 0)
    call("cuCtxSetCurrent", call("cuDevicePrimaryCtxRetain", device))
    stream, event = call("cuStreamCreate", 1), call("cuEventCreate", 0)
    host = call("cuMemAllocHost", 4096)
    for _ in range(5):
        memory = call("cuMemAllocAsync", 4096, stream)
        call("cuMemsetD8Async", memory, 1, 4096, stream)
        call("cuMemcpyDtoHAsync", host, memory, 4096, stream)
        call("cuMemFreeAsync", memory, stream)
        call("cuEventRecord", event, stream)
        call("cuEventSynchronize", event)
    call("cuMemFreeHost", host)
    call("cuStreamDestroy", stream)


def main(name, library, listing):
    module = {"cuda_python": "cuda.bindings.driver"}.get(name, name)
    __import__(module)  # first, so that a framework's own CUPTI is the one used
    work = {"torch": work_in_torch, "cupy": work_in_cupy, "cuda_python": work_in_cuda_python}[name]
    driver = ctypes.CDLL("libcuda.so.1")
    witness = ctypes.CDLL(library)
    assert driver.cuInit(0) == 0

    driver.cuDeviceGet(ctypes.byref(ctypes.c_int()), MARKER_ORDINAL)
    assert witness.witness_start(listing.encode()) == 0
    work(sys.modules[module])
    assert witness.witness_stop() == 0
    driver.cuDeviceGet(ctypes.byref(ctypes.c_int()), MARKER_ORDINAL)


if __name__ == "__main__":
    main(*sys.argv[1:])
