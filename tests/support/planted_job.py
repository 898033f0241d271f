"""Writes small PyTorch traces whose every time is chosen by the test. Times are microseconds."""

import json


class Job:
    """One rank of a job, with one host thread and one GPU."""

    def __init__(self, rank=None, world_size=None, clock=0):
        self.rank, self.world_size, self.clock = rank, world_size, 1_000_000 + clock
        self.events = []

    def _add(self, category, name, start, duration, track, args):
        self.events.append(
            {"ph": "X", "cat": category, "name": name, "pid": track[0], "tid": track[1]}
            | {"ts": self.clock + start, "dur": duration, "args": args}
        )

    def host(self, name, start, duration, category="cpu_op", **args):
        self._add(category, name, start, duration, (100, 100), args)

    def step(self, number, start, duration):
        self.host(f"ProfilerStep#{number}", start, duration, "user_annotation")

    def gpu(self, name, start, duration, launch=None, stream=7, category="kernel", **args):
        """`launch` is when its 2 us launch call starts; by default it returns just in time."""
        correlation = len(self.events) + 1
        call = "cudaLaunchKernel" if category == "kernel" else "cudaMemcpyAsync"
        launch = start - 2 if launch is None else launch
        self.host(call, launch, 2, "cuda_runtime", correlation=correlation)
        args |= {"correlation": correlation, "device": 0, "stream": stream}
        self._add(category, name, start, duration, (0, stream), args)

    def copy(self, kind, start, duration, size, **options):
        self.gpu(f"Memcpy {kind}", start, duration, category="gpu_memcpy", bytes=size, **options)

    def all_reduce(self, start, end, elements=250_000, group="0", size=None):
        details = {"Collective name": "allreduce", "dtype": "Float", "Process Group Name": group}
        details |= {"In msg nelems": elements, "Out msg nelems": elements}
        details["Group size"] = size or self.world_size
        self.gpu("ncclDevKernel_AllReduce_Sum_f32", start, end - start, stream=20, **details)

    def write(self, path):
        trace = {"schemaVersion": 1, "traceEvents": self.events}
        if self.rank is not None:
            trace["distributedInfo"] = {"rank": self.rank, "world_size": self.world_size}
        path.parent.mkdir(exist_ok=True)
        path.write_text(json.dumps(trace))
        return path
