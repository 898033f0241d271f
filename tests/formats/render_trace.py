"""A SYNTHETIC Perfetto trace of about 116,000 render stages, planted to be GPU-bound.

Its GPU is busy for 7.67 s of a 7.69 s span, in an 8.79 s trace. Three queues overlap, and a fourth
row brackets each frame, idle time included. Run it to write the trace: render_trace.py OUT.pftrace
"""

import random
import sys
from pathlib import Path

from samples import perfetto

FRAMES = 500
BUSY_NS, SPAN_NS, TRACE_NS = 7_670_000_000, 7_690_000_000, 8_790_000_000
ORIGIN_NS, LEAD_NS = 5_000_000_000_000, 900_000_000
GPU_CLOCK, GPU_CLOCK_AHEAD_NS = 0x80000001, 123_456_789_012
QUEUES = ["game-render0-01-frame", "game-render0-10-draw", "game-compute0-05-compute", "blit"]
STAGES = ["frame", "draw", "dispatch", "copy_image"]
SLICES_A_HALF = 116


def slices(seed: int = 1) -> list[tuple[int, int, int]]:
    """(row, start, duration). Each frame is two solid halves with its share of idle between."""
    rng = random.Random(seed)
    half, gap = BUSY_NS // FRAMES // 2, (SPAN_NS - BUSY_NS) // FRAMES
    rows = []
    for frame in range(FRAMES):
        start = LEAD_NS + frame * (2 * half + gap)
        rows.append((0, start, 2 * half + gap))
        for begin in (start, start + half + gap):
            cuts = [0, *sorted(rng.sample(range(1, half), SLICES_A_HALF - 1)), half]
            for i, (left, right) in enumerate(zip(cuts, cuts[1:])):
                overlapping_end = min(right + rng.randrange(30_000), half)
                rows.append((1 + i % 3, begin + left, overlapping_end - left))
    return rows


def encode() -> bytes:
    names = " ".join(
        f'gpu_specifications {{ iid: {i + 1} name: "{name}" }}'
        for i, name in enumerate(QUEUES + STAGES)
    )
    packets = [
        f"sequence: 1 sequence_flags: 1 interned_data {{ {names} }}",
        f"clock_snapshot {{ clocks {{ id: 6 timestamp: {ORIGIN_NS} }} "
        f"clocks {{ id: {GPU_CLOCK} timestamp: {ORIGIN_NS + GPU_CLOCK_AHEAD_NS} }} }}",
        'track_descriptor { uuid: 1 thread { pid: 7 tid: 7 thread_name: "synthetic" } }',
        f'timestamp: {ORIGIN_NS} track_event {{ type: BEGIN track_uuid: 1 name: "main" }}',
        f"timestamp: {ORIGIN_NS + TRACE_NS} track_event {{ type: END track_uuid: 1 }}",
    ]
    packets += [
        f"sequence: 1 timestamp: {ORIGIN_NS + GPU_CLOCK_AHEAD_NS + start} "
        f"timestamp_clock_id: {GPU_CLOCK} gpu_render_stage_event {{ duration: {duration} "
        f"hw_queue_iid: {row + 1} stage_iid: {row + 1 + len(QUEUES)} }}"
        for row, start, duration in slices()
    ]
    return perfetto(*packets)


if __name__ == "__main__":
    Path(sys.argv[1]).write_bytes(encode())
