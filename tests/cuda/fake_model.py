"""A Python job for the fake driver. It prints the lines that launch, as JSON."""

import ctypes
import json
import sys
import time

cuda = ctypes.CDLL("libcuda.so.1")
libc = ctypes.CDLL(None)
lines = {}


def kernel(name):
    function = ctypes.c_void_p()
    cuda.cuModuleGetFunction(ctypes.byref(function), None, name)
    return function


def launch(function):
    duration = ctypes.c_uint64(200_000)
    parameters = (ctypes.c_void_p * 1)(ctypes.addressof(duration))
    assert cuda.cuLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, None, parameters, None) == 0


def noted(name, function):
    lines[name] = sys._getframe(1).f_lineno
    return function


def forward():
    launch(noted("first", FIRST))
    launch(noted("second", SECOND))


def vergleich_größe(*_):
    launch(noted("called_back", CALLED_BACK))
    return 0


def through_native_code():
    callback = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_void_p)(vergleich_größe)
    libc.bsearch(b"a", b"a", 1, 1, callback)


def batches():
    while True:
        yield launch(noted("generated", GENERATED))


context = ctypes.c_void_p()
cuda.cuInit(0)
cuda.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0)
cuda.cuCtxSetCurrent(context)
NAMES = [b"first", b"second", b"called_back", b"generated"]
FIRST, SECOND, CALLED_BACK, GENERATED = map(kernel, NAMES)
end = time.monotonic() + 0.3
for _ in batches():
    forward()
    through_native_code()
    cuda.cuStreamSynchronize(None)
    if time.monotonic() > end:
        break
print(json.dumps(lines))
