"""cuBLASXt and the shim's counters through ctypes, for the Python clients."""

import ctypes

N = 512
process = ctypes.CDLL(None)


class Xt:
    """Make it after importing a framework, so that the framework's own cuBLAS is the one used."""

    def __init__(self):
        self.cublas = ctypes.CDLL("libcublas.so.13")
        self.handle = ctypes.c_void_p()
        check(self.cublas.cublasXtCreate(ctypes.byref(self.handle)))
        check(self.cublas.cublasXtDeviceSelect(self.handle, 1, (ctypes.c_int * 1)(0)))

    def sgemm(self, a, b, c):
        """C = A B for N x N matrices at these addresses."""
        n = ctypes.c_size_t(N)
        one, zero = (ctypes.byref(ctypes.c_float(value)) for value in (1, 0))
        a, b, c = (ctypes.c_void_p(int(address)) for address in (a, b, c))
        check(self.cublas.cublasXtSgemm(self.handle, 0, 0, n, n, n, one, a, n, b, n, zero, c, n))


def check(status):
    if status:
        raise RuntimeError(f"status {status}")


def delay(stream):
    """Holds a stream back for a second, with usleep as its host function."""
    launch = ctypes.CDLL("libcuda.so.1").cuLaunchHostFunc
    check(launch(ctypes.c_void_p(int(stream)), process.usleep, ctypes.c_void_p(999_999)))


def report(name, outcome):
    """Prints the lines that harness.py reads."""
    print(f"outcome {name}: {outcome}")
    if hasattr(process, "xtfix_counter"):
        process.xtfix_counter.restype = ctypes.c_longlong
        for counter in ("xt_calls", "allocations", "waits", "convert", "failed"):
            print(f"counter {counter}: {process.xtfix_counter(counter.encode())}")
