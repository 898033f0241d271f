"""Writes torch.profiler traces of programs that each have one planted cause of slowness.

Usage: causes.py FOLDER. It prints each trace's path and its cause.
"""

import gc
import os
import sys
import tempfile
import time
from typing import Callable, Iterator

import numpy
import torch

Step = Callable[[], object]
BIG = torch.randn(4096, 4096, device="cuda", dtype=torch.bfloat16)


def work(products: int = 4) -> object:
    return [BIG @ BIG for _ in range(products)]


def after_work(action: Step) -> Step:
    return lambda: (work(), action())


def cycles() -> Step:
    kept = [[i] for i in range(200_000)]
    return after_work(lambda: (len(kept), gc.collect()))


def checkpoint() -> Step:
    state, path = torch.randn(4_000_000), os.path.join(tempfile.mkdtemp(), "state.pt")
    return after_work(lambda: torch.save(state, path))


def cache_flush() -> Step:
    def flush() -> None:
        torch.empty(1 << 31, device="cuda", dtype=torch.uint8)
        torch.cuda.empty_cache()

    return after_work(flush)


def recompile() -> Step:
    compiled = torch.compile(lambda x, n: x.sin() + len(n), backend="aot_eager", dynamic=False)
    names = ("x" * size for size in range(1, 100))
    return after_work(lambda: compiled(BIG, next(names)))


def preprocess() -> Step:
    values = numpy.random.default_rng(0).random(1_000_000)
    return after_work(lambda: numpy.sort(values))


class SlowSamples(torch.utils.data.Dataset):
    def __len__(self) -> int:
        return 100

    def __getitem__(self, index: int) -> int:
        time.sleep(0.02)
        return index


def slow_workers() -> Step:
    batches = iter(torch.utils.data.DataLoader(SlowSamples(), num_workers=1))
    return after_work(lambda: next(batches))


def masked_select() -> Step:
    values = torch.randn(1000, device="cuda")
    return lambda: [values[values > i / 50] for i in range(30)]


def download() -> Step:
    return after_work(BIG.cpu)


def full_precision() -> Step:
    values = BIG.float()
    return lambda: [values @ values for _ in range(4)]


def one_block() -> Step:
    row = torch.randn(1, 4_000_000, device="cuda")
    return lambda: [row.softmax(1) for _ in range(4)]


PROGRAMS: list[tuple[str, str, bool, Callable[[], Step]]] = [
    ("sleep", "host_wait", True, lambda: after_work(lambda: time.sleep(0.01))),
    ("cycles", "garbage_collection", True, cycles),
    ("checkpoint", "io", True, checkpoint),
    ("cache_flush", "memory_allocation", False, cache_flush),
    ("recompile", "compilation", False, recompile),
    ("preprocess", "host_compute", True, preprocess),
    ("slow_workers", "data_loading", False, slow_workers),
    ("masked_select", "host_sync", False, masked_select),
    ("download", "pageable_copy", False, download),
    ("full_precision", "fp32_without_tensor_cores", False, full_precision),
    ("one_block", "small_grid", False, one_block),
    ("healthy", "none", False, lambda: lambda: work(32)),
]


def traces_write(folder: str) -> Iterator[str]:
    for name, cause, with_stack, make in PROGRAMS:
        step, path = make(), f"{folder}/{name}.json"
        step()
        torch.cuda.synchronize()
        with torch.profiler.profile(
            schedule=torch.profiler.schedule(wait=0, warmup=1, active=5),
            record_shapes=True,
            with_stack=with_stack,
            on_trace_ready=lambda profiler: profiler.export_chrome_trace(path),
        ) as profiler:
            for _ in range(6):
                step()
                profiler.step()
        yield f"{path} {cause}"


if __name__ == "__main__":
    print("\n".join(traces_write(sys.argv[1])))
