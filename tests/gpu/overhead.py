"""What recording costs a PyTorch job, on a real GPU.

Launch-bound timings differ between processes by more than the effect. So the cost at defaults is
taken within one process, where windows and the untraced blocks between them alternate: it is the
time that the steps took beyond the pace of the neighbouring untraced steps. The shim with no
windows, and always-on tracing, are compared with no profiler across processes, in turns.
"""

import json
import statistics
from bisect import bisect

from rig import TRAIN, Attachment, Rig, run

JOBS = ["gpt2", "eager", "graph"]
AFTERMATH_NS = 150_000_000  # after a window, steps still count as affected
NEIGHBOURHOOD_NS = 1_000_000_000
START_UP_NS = 10_000_000_000  # the allowance is spent by then


def step_times(rig: Rig) -> list[int]:
    times: list[int] = json.loads((rig.folder / "steps.json").read_text())["times"]
    return times


def mean_step_ms(times: list[int]) -> float:
    return (times[-1] - times[0]) / (len(times) - 1) / 1e6


def lost_ns(times: list[int], windows: list[Attachment], index: int) -> float:
    """What one window's block of steps took beyond the pace just before and after it."""
    window = windows[index]
    floor = windows[index - 1].end_ns + AFTERMATH_NS if index else 0
    ceiling = windows[index + 1].start_ns if index + 1 < len(windows) else times[-1]
    first = max(bisect(times, window.start_ns) - 1, 0)
    last = min(bisect(times, min(window.end_ns + AFTERMATH_NS, ceiling)), len(times) - 1)
    before = min(bisect(times, max(floor, times[first] - NEIGHBOURHOOD_NS)), first)
    after = max(bisect(times, min(ceiling, times[last] + NEIGHBOURHOOD_NS)) - 1, last)
    quiet_steps = first - before + after - last
    if not quiet_steps:
        return window.end_ns - window.start_ns  # no pace to compare with: assume the worst
    pace = (times[first] - times[before] + times[after] - times[last]) / quiet_steps
    return times[last] - times[first] - (last - first) * pace


def at_defaults(rig: Rig, job: str, seconds: float) -> None:
    rig.record(job, "", [*TRAIN, job, seconds, "--report", rig.folder / "steps.json"], seconds + 90)
    times = step_times(rig)
    windows = [w for w in rig.attachments(job) if times[0] < w.start_ns and w.end_ns < times[-1]]
    losses = [lost_ns(times, windows, i) for i in range(len(windows))]
    late = [loss for loss, w in zip(losses, windows) if w.start_ns > times[0] + START_UP_NS]
    lost_pct = 100 * sum(late) / (times[-1] - times[0] - START_UP_NS)
    print(
        f"{job} at defaults: {lost_pct:.2f}% after the first 10 s ({len(late)} windows);"
        f" {mean_step_ms(times):.4f} ms a step over the whole run;"
        f" longest hold {max(max(w.held_ns) for w in windows) / 1e6:.0f} ms;"
        f" own estimate {rig.tool('gpu_busy_verdict', job)['recording']}",
        flush=True,
    )


def across_processes(rig: Rig, job: str, seconds: float, turns: int) -> None:
    modes = {"none": "", "idle": "--interval 86400000", "always": "--full --stall-share 0"}
    steps: dict[str, list[float]] = {mode: [] for mode in modes}
    command = [*TRAIN, job, seconds, "--report", rig.folder / "steps.json"]
    for turn in range(turns):
        for mode, flags in modes.items():
            if mode == "none":
                run(command)
            elif mode == "idle" or turn == 0:
                rig.record(f"{job}_{mode}_{turn}", flags, command)
            else:
                continue
            steps[mode].append(mean_step_ms(step_times(rig)))
    base = statistics.median(steps["none"])
    for mode, values in steps.items():
        listed = " ".join(f"{value:.4f}" for value in values)
        print(f"{job} {mode}: x{statistics.median(values) / base:.3f} ({listed} ms)", flush=True)


def gate_cost(rig: Rig) -> None:
    command = [rig.program("driver_calls")]
    alone, gated = run(command), rig.record("calls", "--interval 86400000", command)
    print(f"a trivial driver call: {alone.strip()} ns alone, {gated.strip()} ns through the gate")


def main() -> None:
    parser = Rig.parser(__doc__)
    parser.add_argument("jobs", nargs="*", default=JOBS)
    parser.add_argument("--seconds", type=float, default=62, help="of each job at defaults")
    parser.add_argument("--turns", type=int, default=3, help="of 2 s, across processes")
    options = parser.parse_args()
    rig = Rig(options)
    gate_cost(rig)
    for job in options.jobs if options.seconds else []:
        at_defaults(rig, job, options.seconds)
    for job in options.jobs if options.turns else []:
        across_processes(rig, job, 2, options.turns)


if __name__ == "__main__":
    main()
