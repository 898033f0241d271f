"""Times the Nsight Systems importer beside nsys and sqlite3, on the same export in the same run.

The export is repeated end to end until it has about --kernels kernels. stallscope imports it into
an empty store and gives its verdict. Every tool sums kernel time by name, and the largest sums must
agree. nsys is used if it is on the PATH.
"""

import argparse
import csv
import gzip
import json
import os
import shutil
import sqlite3
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

KERNELS = "CUPTI_ACTIVITY_KIND_KERNEL"
REPEATED = [KERNELS, "CUPTI_ACTIVITY_KIND_MEMCPY", "CUPTI_ACTIVITY_KIND_MEMSET",
            "CUPTI_ACTIVITY_KIND_RUNTIME", "NVTX_EVENTS"]


def enlarge(source: Path, target: Path, kernels: int, tables: list[str]) -> int:
    data = source.read_bytes()
    target.write_bytes(gzip.decompress(data) if source.suffix == ".gz" else data)
    with sqlite3.connect(target) as db:
        count, period = db.execute(
            f"SELECT count(*), max(end) - min(start) + 2000000 FROM {KERNELS}").fetchone()
        copies = max(1, round(kernels / count))
        for table in tables:
            columns = [row[1] for row in db.execute(f"PRAGMA table_info({table})")]
            if not columns:
                continue
            shifts = {"start": period, "end": period, "correlationId": 10_000_000}
            values = ", ".join(f'"{name}" + ?1 * {shifts[name]}' if name in shifts else f'"{name}"'
                               for name in columns)
            last, = db.execute(f"SELECT max(rowid) FROM {table}").fetchone()
            db.executemany(f"INSERT INTO {table} SELECT {values} FROM {table} WHERE rowid <= ?2",
                           [(copy, last) for copy in range(1, copies)])
    db.close()
    return count * copies


def measure(command: list[str]) -> tuple[float, float, float, str]:
    """Wall seconds, CPU seconds, peak MiB and the output."""
    start = time.monotonic()
    child = subprocess.Popen(command, stdout=subprocess.PIPE, text=True)
    output = child.stdout.read() if child.stdout else ""
    _, status, usage = os.wait4(child.pid, 0)
    if status:
        raise SystemExit(f"failed: {command}")
    return time.monotonic() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024, output


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("export", type=Path, help="an nsys SQLite export, which may be gzipped")
    parser.add_argument("--binary", default="build/stallscope")
    parser.add_argument("--kernels", type=int, default=700_000)
    parser.add_argument("--kernels-only", action="store_true", help="repeat no other table")
    parser.add_argument("--runs", type=int, default=3)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        file, store = f"{folder}/trace.sqlite", f"{folder}/store"
        count = enlarge(options.export, Path(file), options.kernels,
                        [KERNELS] if options.kernels_only else REPEATED)
        print(f"{count:,} kernels, {os.path.getsize(file) / 1e6:.0f} MB")

        def ours(output: str) -> int:
            return json.loads(output)["rows"][0]["total_ns"]

        def theirs(output: str) -> int:
            table = output[output.index("Time (%)"):].splitlines()
            return int(next(csv.DictReader(table))["Total Time (ns)"])

        stallscope = [options.binary, "--store", store]
        nsys = ["--quiet", "--format", "csv", file]
        tools: dict[str, tuple[list[str], Callable[[str], int] | None]] = {
            "stallscope, import and verdict": ([*stallscope, "gpu-busy-verdict", file], None),
            "stallscope, top_kernels": ([*stallscope, "top-kernels", file, "--json"], ours),
            "stallscope, idle_gaps": ([*stallscope, "idle-gaps", file], None),
            "sqlite3, sum by name": (["sqlite3", file, f"SELECT sum(end - start) FROM {KERNELS} "
                                      "GROUP BY demangledName ORDER BY 1 DESC LIMIT 1"], int),
            "nsys stats cuda_gpu_kern_sum":
                (["nsys", "stats", "--report", "cuda_gpu_kern_sum", *nsys], theirs),
            "nsys analyze gpu_gaps": (["nsys", "analyze", "--rule", "gpu_gaps", *nsys], None),
        }
        tools = {name: tool for name, tool in tools.items() if shutil.which(tool[0][0])}
        results: dict[str, list[list[float]]] = {name: [] for name in tools}
        answers = set()
        for _ in range(options.runs):
            shutil.rmtree(store, ignore_errors=True)
            for name, (command, read_answer) in tools.items():
                wall, cpu, peak, output = measure(command)
                results[name].append([wall, cpu, peak])
                if read_answer:
                    answers.add(read_answer(output))
        if len(answers) != 1:
            raise SystemExit(f"the largest kernel totals differ: {answers}")
        print("| command | wall s | CPU s | peak MiB |\n|---|---|---|---|")
        for name, runs in results.items():
            wall, cpu, peak = (statistics.median(run[i] for run in runs) for i in range(3))
            print(f"| {name} | {wall:.2f} | {cpu:.2f} | {peak:.0f} |")


if __name__ == "__main__":
    main()
