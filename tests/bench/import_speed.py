"""Times import plus verdict on a Kineto trace, beside sqlite3 and DuckDB in the same run.

    python3 tests/bench/import_speed.py build/stallscope TRACE.json[.gz] [--duckdb PATH]

Every program must find the same busy time. The trace is then repeated ten times over, later each
time, to show how time and memory grow. The exit status is 1 if a target is missed.
"""

import argparse
import gzip
import json
import os
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Callable

SCALE = 10

# Both peers get their events from {source}, then take the union of each device's intervals.
BUSY_SQL = """
WITH work AS MATERIALIZED ({source}),
ordered AS (
    SELECT ts, ts + dur AS finish, max(ts + dur) OVER (
        PARTITION BY pid ORDER BY ts ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING) AS reached
    FROM work)
SELECT sum(CASE WHEN reached IS NULL OR reached <= ts THEN finish - ts
                WHEN finish > reached THEN finish - reached ELSE 0 END) * 1000 FROM ordered
"""
WORK = "('kernel', 'gpu_memcpy', 'gpu_memset')"
SQLITE_SOURCE = f"""
SELECT value ->> 'pid' AS pid, value ->> 'ts' AS ts, value ->> 'dur' AS dur
FROM json_each(CAST(readfile('trace.json') AS TEXT), '$.traceEvents')
WHERE value ->> 'cat' IN {WORK}
"""
DUCKDB_SOURCE = f"""
SELECT event.pid, event.ts, event.dur FROM (
    SELECT unnest(traceEvents) AS event FROM read_json(
        'trace.json', maximum_object_size = {{size}},
        columns = {{{{traceEvents: 'STRUCT(cat VARCHAR, pid VARCHAR, ts DOUBLE, dur DOUBLE)[]'}}}}))
WHERE event.cat IN {WORK}
"""


@dataclass
class Run:
    seconds: float
    cpu_seconds: float
    peak_mb: float
    busy_ns: float = 0
    store_mb: float = 0


def measure(command: list[str], folder: Path) -> tuple[Run, str]:
    start = time.perf_counter()
    job = subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, text=True)
    output = job.stdout.read() if job.stdout else ""
    _, status, usage = os.wait4(job.pid, 0)
    job.returncode = os.waitstatus_to_exitcode(status)
    if job.returncode:
        sys.exit(f"{command[0]} failed")
    seconds = time.perf_counter() - start
    return Run(seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e6), output


def run_peer(command: list[str], source: str, folder: Path) -> Run:
    run, output = measure([*command, BUSY_SQL.format(source=source)], folder)
    run.busy_ns = float(output)
    return run


def run_stallscope(binary: str, trace: str, folder: Path, store: str, fresh: bool = True) -> Run:
    if fresh:
        shutil.rmtree(folder / store, ignore_errors=True)
    flags = ["--store", store, "--json"]
    first, output = measure([binary, "import", trace, *flags], folder)
    profile = json.loads(output)["profile"]
    second, output = measure([binary, "gpu_busy_verdict", profile, *flags], folder)
    return Run(
        first.seconds + second.seconds,
        first.cpu_seconds + second.cpu_seconds,
        max(first.peak_mb, second.peak_mb),
        sum(device["busy_ns"] for device in json.loads(output)["devices"]),
        sum(path.stat().st_size for path in (folder / store).rglob("*.db")) / 1e6,
    )


def write_inputs(source: Path, folder: Path) -> None:
    """Writes trace.json, trace.json.gz and scaled.json. Kineto gives each event its own lines."""
    content = source.read_bytes()
    if content.startswith(b"\x1f\x8b"):
        (folder / "trace.json.gz").write_bytes(content)
        content = gzip.decompress(content)
    else:
        (folder / "trace.json.gz").write_bytes(gzip.compress(content, 6))
    (folder / "trace.json").write_bytes(content)
    first = content.index(b"[", content.index(b'"traceEvents"')) + 1
    last = content.rindex(b"]")
    # Text, key, number, text, key, number, ..., text
    pieces = re.split(
        rb'("ts": |"correlation": |"Sequence number": |ProfilerStep#)(\d+)', content[first:last]
    )
    keys, numbers = pieces[1::3], [int(number) for number in pieces[2::3]]
    strides = {}
    for key in set(keys):
        values = [number for each, number in zip(keys, numbers) if each == key]
        strides[key] = max(values) - min(values) + 1
    with open(folder / "scaled.json", "wb") as scaled:
        scaled.write(content[:first])
        for copy in range(SCALE):
            pieces[2::3] = [b"%d" % (n + copy * strides[key]) for key, n in zip(keys, numbers)]
            scaled.write(b"," * (copy > 0) + b"".join(pieces))
        scaled.write(content[last:])


def report(runs: dict[str, list[Run]], json_mb: float) -> bool:
    print("| program | wall s (range) | CPU s | peak MB |\n|---|---|---|---|")
    wall = {name: statistics.median(r.seconds for r in each) for name, each in runs.items()}
    peak = {name: max(r.peak_mb for r in each) for name, each in runs.items()}
    for name, each in runs.items():
        times = sorted(r.seconds for r in each)
        cpu = statistics.median(r.cpu_seconds for r in each)
        print(
            f"| {name} | {wall[name]:.2f} ({times[0]:.2f} to {times[-1]:.2f}) "
            f"| {cpu:.2f} | {peak[name]:.0f} |"
        )
    ours, scaled = runs["stallscope"][0], runs["stallscope, scaled"][0]
    peers = [name for name in runs if not name.startswith("stallscope")]
    speed = min(wall[name] for name in peers) / wall["stallscope"]
    growth = wall["stallscope, scaled"] / wall["stallscope"]
    checks = {
        # The peers add in doubles.
        f"busy time {ours.busy_ns:.0f} ns agrees with the peers": all(
            abs(runs[name][0].busy_ns / ours.busy_ns - 1) < 1e-4 for name in peers
        ),
        f"scaled busy time is {SCALE} times that": scaled.busy_ns == SCALE * ours.busy_ns,
        f"{speed:.1f} times the fastest peer's speed (target 3)": speed >= 3,
        "memory under 150 MB": peak["stallscope"] < 150,
        f"scaled time grows {growth:.1f} times (target 12)": growth <= 12,
        "scaled memory under 400 MB": peak["stallscope, scaled"] < 400,
        f"store {ours.store_mb:.1f} MB for {json_mb:.0f} MB of JSON (target a third)": (
            ours.store_mb < json_mb / 3
        ),
    }
    for claim, holds in checks.items():
        print("ok    " if holds else "MISSED", claim)
    return all(checks.values())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path)
    parser.add_argument("trace", type=Path)
    parser.add_argument("--duckdb", default=shutil.which("duckdb"))
    parser.add_argument("--runs", type=int, default=5)
    options = parser.parse_args()
    binary = str(options.binary.resolve())
    with tempfile.TemporaryDirectory(prefix="stallscope-bench-") as name:
        folder = Path(name)
        # A child's peak memory counts its parent's, so the large strings get their own process.
        with ProcessPoolExecutor(1) as pool:
            pool.submit(write_inputs, options.trace, folder).result()
        os.sync()
        size = (folder / "trace.json").stat().st_size
        programs: dict[str, Callable[[], Run]] = {
            "stallscope": lambda: run_stallscope(binary, "trace.json", folder, "a"),
            "stallscope, again": lambda: run_stallscope(binary, "trace.json", folder, "a", False),
            "stallscope, gzip": lambda: run_stallscope(binary, "trace.json.gz", folder, "b"),
            "stallscope, scaled": lambda: run_stallscope(binary, "scaled.json", folder, "c"),
            "sqlite3 json_each": lambda: run_peer(["sqlite3", ":memory:"], SQLITE_SOURCE, folder),
        }
        runs: dict[str, list[Run]] = {program: [] for program in programs}
        for _ in range(options.runs):
            for program, run in programs.items():
                runs[program].append(run())
        if options.duckdb:  # once: it is far from the fastest
            command = [options.duckdb, "-noheader", "-list", "-c"]
            runs["DuckDB"] = [run_peer(command, DUCKDB_SOURCE.format(size=size + 1024), folder)]
    sys.exit(0 if report(runs, size / 1e6) else 1)


if __name__ == "__main__":
    main()
