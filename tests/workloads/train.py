"""Ordinary PyTorch jobs that know nothing of stallscope. Usage: train.py JOB SECONDS [OPTIONS]"""

import argparse
import json
import os
import time
from typing import Callable

import torch
from torch import nn

Step = Callable[[], object]


class Gpt2(nn.Module):
    """Four layers of GPT-2 small."""

    def __init__(self, words: int = 50304, width: int = 768, length: int = 1024) -> None:
        super().__init__()
        self.tokens = nn.Embedding(words, width)
        self.positions = nn.Parameter(torch.zeros(length, width))
        self.layers = nn.ModuleList(
            nn.TransformerEncoderLayer(
                width, 12, 4 * width, 0.0, "gelu", batch_first=True, norm_first=True
            )
            for _ in range(4)
        )
        self.head = nn.Linear(width, words, bias=False)
        self.mask = nn.Transformer.generate_square_subsequent_mask(length, device="cuda")

    def forward(self, tokens: torch.Tensor) -> torch.Tensor:
        hidden = self.tokens(tokens) + self.positions
        for layer in self.layers:
            hidden = layer(hidden, self.mask, is_causal=True)
        return self.head(hidden)


def gpt2() -> Step:
    model = Gpt2().cuda()
    optimizer = torch.optim.AdamW(model.parameters(), 1e-4, fused=True)
    tokens = torch.randint(50304, (32, 1025), device="cuda")

    def step() -> float:
        """Three updates, so that the host runs well ahead of the GPU."""
        for _ in range(3):
            with torch.autocast("cuda", torch.bfloat16):
                logits = model(tokens[:, :-1])
                loss = nn.functional.cross_entropy(logits.flatten(0, 1), tokens[:, 1:].flatten())
            loss.backward()
            optimizer.step()
            optimizer.zero_grad()
        return loss.item()

    return step


def small_model() -> nn.Module:
    return nn.Sequential(*(m for _ in range(32) for m in (nn.Linear(64, 64), nn.Tanh()))).cuda()


def captured(body: Step) -> torch.cuda.CUDAGraph:
    side = torch.cuda.Stream()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        body()
    torch.cuda.current_stream().wait_stream(side)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        body()
    return graph


def tiny_kernels(as_graph: bool) -> Step:
    model, batch = small_model().requires_grad_(False), torch.randn(32, 64, device="cuda")
    body = captured(lambda: model(batch)).replay if as_graph else lambda: model(batch)

    def step() -> None:
        body()
        torch.cuda.synchronize()

    return step


def checked_training() -> Step:
    """Each step trains afresh, eagerly and through a new graph, and must give the same bits."""
    expected: list[torch.Tensor] = []
    model, batch = small_model(), torch.randn(32, 64, device="cuda")
    initial = {name: value.clone() for name, value in model.state_dict().items()}
    optimizer = torch.optim.SGD(model.parameters(), 0.1)

    def update() -> None:
        optimizer.zero_grad(set_to_none=True)
        model(batch).square().mean().backward()
        optimizer.step()

    def step() -> None:
        model.load_state_dict(initial)
        for _ in range(10):
            update()
        graph = captured(update)
        for _ in range(200):
            graph.replay()
        expected.append(torch.cat([p.detach().flatten() for p in model.parameters()]).cpu())
        assert torch.equal(expected[0], expected[-1]), "wrong result"
        del expected[1:]

    return step


def loader() -> Step:
    """Forks new DataLoader workers at each step, and under torchrun, reduces across the ranks."""
    if "RANK" in os.environ:
        torch.distributed.init_process_group("gloo")
    model = small_model()
    data = torch.utils.data.TensorDataset(torch.randn(2048, 64))

    def step() -> None:
        for (batch,) in torch.utils.data.DataLoader(data, 32, num_workers=2, pin_memory=True):
            loss = model(batch.cuda(non_blocking=True)).square().mean()
            loss.backward()
            if torch.distributed.is_initialized():
                torch.distributed.all_reduce(loss.detach())

    return step


JOBS: dict[str, Callable[[], Step]] = {
    "gpt2": gpt2,
    "eager": lambda: tiny_kernels(False),
    "graph": lambda: tiny_kernels(True),
    "checked": checked_training,
    "loader": loader,
}


def memory() -> dict[str, int]:
    free, total = torch.cuda.mem_get_info()
    with open("/proc/self/statm") as statm:
        host = int(statm.read().split()[1]) * os.sysconf("SC_PAGE_SIZE")
    return {"host_mb": host >> 20, "device_mb": (total - free - torch.cuda.memory_reserved()) >> 20}


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("job", choices=JOBS)
    parser.add_argument("seconds", type=float)
    parser.add_argument("--steps", type=int, help="stop after so many, whatever the time")
    parser.add_argument("--report", help="write each step's end time and the memory use here")
    parser.add_argument("--trace", help="afterwards, write five steps of torch.profiler here")
    options = parser.parse_args()

    torch.manual_seed(0)
    step = JOBS[options.job]()
    for _ in range(2):
        step()
    before, times = memory(), [time.monotonic_ns()]
    while times[-1] - times[0] < options.seconds * 1e9 and len(times) - 1 != options.steps:
        step()
        times.append(time.monotonic_ns())
    if options.report:
        with open(options.report, "w") as report:
            json.dump({"times": times, "memory": [before, memory()]}, report)
    if options.trace:
        with torch.profiler.profile() as profiler:
            for _ in range(5):
                step()
        profiler.export_chrome_trace(options.trace)


if __name__ == "__main__":
    main()
