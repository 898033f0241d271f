"""Checks recordings on a real GPU against causes that were planted, and against torch.profiler."""

import json
import re
import subprocess
import sys
import traceback
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Callable

from rig import TRAIN, WORKLOADS, Rig, run

# What Nsight Compute reports for the planted kernels.
LEADING_REASONS = {
    "pointer_chase": {"long_scoreboard"},
    "bank_conflicts": {"mio_throttle", "short_scoreboard"},
    "barrier_imbalance": {"barrier"},
    "fp64_chain": {"math_pipe_throttle", "not_selected"},
}
DENSE = "--overhead 100 --interval 2 --window 3 --stall-share 25 --max-growth 0"


def caveat_text(result: Any) -> str:
    return json.dumps(result["caveats"])


def planted(rig: Rig) -> None:
    source = (WORKLOADS / "planted.cu").read_text().splitlines()
    marks = [(re.search(r"// planted: (\w+)", text), n) for n, text in enumerate(source, 1)]
    lines = {mark[1]: number for mark, number in marks if mark}
    for name, flags, seconds in ("planted", "", 5), ("planted_full", "--full", 1):
        rig.record(name, flags, [rig.program("planted"), seconds])
        for kernel, expected in LEADING_REASONS.items():
            only = ["--kernel", kernel]
            reasons = rig.tool("top_stalls", name, *only)["rows"][: len(expected)]
            line = rig.tool("top_stalls", name, *only, "--group-by", "line")["rows"][0]
            path = rig.tool("kernel_attribution", name, *only)["rows"][0]["path"]
            shares = ", ".join(f"{row['reason']} {row['share_pct']:.0f}%" for row in reasons)
            print(f"{name} {kernel}: {shares}; line {line.get('line')}; {' > '.join(path)}")
            assert {row["reason"] for row in reasons} == expected
            assert line["file"].endswith("planted.cu") and line["line"] == lines[kernel]
            assert any(frame.startswith(f"run_{kernel}") for frame in path)


def busy(rig: Rig) -> None:
    for percent in 25, 50, 90:
        rig.record(f"busy{percent}_full", "--full", [rig.program("duty"), percent, 10, 2])
        full = rig.tool("gpu_busy_verdict", f"busy{percent}_full")["devices"][0]
        rig.record(f"busy{percent}", "", [rig.program("duty"), percent, 10, 8])
        estimate = rig.tool("gpu_busy_verdict", f"busy{percent}")["whole_run_estimate"]
        print(f"built for {percent}%: full {full['busy_pct_of_active']}%, duty-cycled {estimate}")
        assert abs(full["busy_pct_of_active"] - percent) <= 2
        assert estimate["low_95_pct"] <= percent <= estimate["high_95_pct"]


def training(rig: Rig) -> None:
    """The job ends with torch.profiler, which is both the reference and a neighbour."""
    trace = rig.folder / "gpt2_reference.json"
    report = rig.folder / "gpt2_steps.json"
    rig.record("gpt2", "", [*TRAIN, "gpt2", 20, "--trace", trace, "--report", report])
    warm_ms = (json.loads(report.read_text())["times"][0] - rig.origin_ns("gpt2")) // 10**6
    ours = rig.tool("gpu_busy_verdict", "gpt2", "--start-ms", warm_ms)
    theirs = rig.tool("gpu_busy_verdict", trace)
    busy_pcts = [result["devices"][0]["busy_pct_of_active"] for result in (ours, theirs)]
    print("busy after warm-up, and by torch.profiler:", *busy_pcts)
    print(ours["verdict"], theirs["verdict"], ours.get("whole_run_estimate"))
    rows = rig.tool("top_kernels", "gpt2", "--limit", 20)["rows"]
    shares = {row["kernel_id"]: row["share_pct"] for row in rows}
    for row in rig.tool("top_kernels", trace, "--limit", 5)["rows"]:
        print(f"{shares.get(row['kernel_id'])}% beside {row['share_pct']}%: {row['kernel'][:60]}")
        assert abs(shares[row["kernel_id"]] - row["share_pct"]) < 2
    assert rig.tool("kernel_attribution", "gpt2")["attributed_pct"] > 99
    assert rig.tool("top_stalls", "gpt2")["total_samples"] > 0
    assert abs(busy_pcts[0] - busy_pcts[1]) < 5
    assert "torch.profiler" in caveat_text(ours)


def python_frames(rig: Rig) -> None:
    rig.record("python", f"{DENSE} --python-frames", [*TRAIN, "gpt2", 5])
    rows = rig.tool("kernel_attribution", "python", "--limit", 20)["rows"]
    assert any("forward (train.py:" in frame for row in rows for frame in row["path"])


def ranks(rig: Rig) -> None:
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node", 2]
    local = ["--master-addr", "127.0.0.1"]
    job = [*torchrun, *local, TRAIN[1], "loader", 60, "--steps", 8]
    rig.record("ranks", "--overhead 20", job)
    result = rig.tool("gpu_busy_verdict", "ranks")
    print(result["recording"], caveat_text(result))
    assert len(result["devices"]) == 1 and result["devices"][0]["activities"] > 0


def frameworks(rig: Rig) -> None:
    """All at once, so that they also compete for the GPU's counters."""

    def one(name: str) -> None:
        rig.record(name, DENSE, [sys.executable, WORKLOADS / "frameworks.py", name], 60)
        top = rig.tool("kernel_attribution", name)
        print(name, len(rig.attachments(name)), "windows;", top["attributed_pct"], "% attributed")
        assert len(rig.attachments(name)) >= 10

    with ThreadPoolExecutor() as pool:
        list(pool.map(one, ["cupy", "jax", "nccl", "compiled"]))


def causes(rig: Rig) -> None:
    """Traces by torch.profiler, each of a program with one planted cause."""
    wrong = []
    for line in run([sys.executable, WORKLOADS / "causes.py", rig.folder]).splitlines():
        trace, expected = line.split()
        findings = rig.tool("triage", trace)["findings"]
        found = findings[0]["cause"] if findings else "none"
        print(trace.split("/")[-1], "planted", expected, "found", found)
        wrong += [trace] * (found != expected)
    assert not wrong


def stress_report(rig: Rig, name: str, memory: list[Any], needed: int) -> None:
    windows = len(rig.attachments(name))
    growth = {key: memory[1][key] - memory[0][key] for key in ("host_mb", "device_mb")}
    attributed = rig.tool("kernel_attribution", name)["attributed_pct"]
    print(f"{name}: {windows} windows, {attributed}% attributed, growth {growth}")
    print(caveat_text(rig.tool("gpu_busy_verdict", name)))
    assert windows >= needed


def stress_threads(rig: Rig) -> None:
    output = rig.record("threads", DENSE, [rig.program("threads"), 55])
    stress_report(rig, "threads", [json.loads(line) for line in output.splitlines()], 1000)


def stress_training(rig: Rig) -> None:
    report = rig.folder / "checked.json"
    rig.record("checked", DENSE, [*TRAIN, "checked", 25, "--report", report])
    stress_report(rig, "checked", json.loads(report.read_text())["memory"], 200)


def cupti_leak(rig: Rig) -> None:
    """Without stallscope. If this fails, CUPTI has been fixed and --max-growth can be relaxed."""
    growth = json.loads(run([rig.program("attach_leak", "-lcupti")]))
    print("each attachment leaks", growth)
    assert 100 < growth["device_kb"] + growth["host_kb"] < 750


def doctor(rig: Rig) -> None:
    subprocess.run([rig.binary, "doctor", *rig.store], check=True, timeout=60)


def exits(rig: Rig) -> None:
    """Windows are so dense that each run is likely to end inside one, or inside a pause."""
    for turn in range(16):
        flags = DENSE if turn % 2 else "--overhead 100 --interval 2 --window 200 --stall-share 90"
        rig.record(f"exit{turn}", flags, [rig.program("duty"), 50, 1, 0.3 + turn / 10])


CHECKS: list[Callable[[Rig], None]] = [
    doctor,
    exits,
    planted,
    busy,
    training,
    python_frames,
    ranks,
    frameworks,
    causes,
    stress_threads,
    stress_training,
    cupti_leak,
]


def main() -> int:
    parser = Rig.parser(__doc__)
    parser.add_argument("only", nargs="*", help=" ".join(check.__name__ for check in CHECKS))
    options = parser.parse_args()
    rig, failed = Rig(options), []
    for check in CHECKS:
        if options.only and check.__name__ not in options.only:
            continue
        print("==", check.__name__, flush=True)
        try:
            check(rig)
        except Exception:
            traceback.print_exc(limit=-2)
            failed.append(check.__name__)
    print("failed:", ", ".join(failed) or "none")
    return bool(failed)


if __name__ == "__main__":
    sys.exit(main())
