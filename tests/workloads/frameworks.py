"""Repeats one computation in a framework, and checks each result. Usage: frameworks.py NAME"""

import os
import sys
import tempfile
import time
from typing import Callable

SECONDS = 4


def cupy() -> Callable[[], float]:
    import cupy

    values = cupy.arange(1 << 20, dtype=cupy.float64)
    return lambda: float((values * values + 1).sum())


def jax() -> Callable[[], float]:
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
    import jax

    values = jax.numpy.ones((512, 512))
    compute = jax.jit(lambda x: jax.numpy.tanh(x @ x).sum())
    return lambda: float(compute(values))


def nccl() -> Callable[[], float]:
    import torch

    meeting = f"file://{tempfile.mkdtemp()}/meeting"
    torch.distributed.init_process_group("nccl", meeting, rank=0, world_size=1)
    values = torch.ones(1 << 20, device="cuda")

    def compute() -> float:
        torch.distributed.all_reduce(values)
        return values.sum().item()

    return compute


def compiled() -> Callable[[], float]:
    """Triton kernels, replayed as a graph."""
    import torch

    values = torch.arange(1 << 20, device="cuda").float()
    compute = torch.compile(lambda x: (x.sin() * x.cos()).max(), mode="reduce-overhead")
    return lambda: compute(values).item()


if __name__ == "__main__":
    step = {make.__name__: make for make in (cupy, jax, nccl, compiled)}[sys.argv[1]]()
    expected = step()
    end = time.monotonic() + SECONDS
    while time.monotonic() < end:
        assert step() == expected, "wrong result"
