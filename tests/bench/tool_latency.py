"""Times every analysis tool's default call on a Kineto trace, and on ten times that trace.

    python3 tests/bench/tool_latency.py build/stallscope TRACE.json[.gz]

Each call is a new process. The last row, for comparison, gets top_kernels' figures from the detail
through query_sql instead of from the stored summaries. The exit status is 1 if a target is missed.
"""

import argparse
import json
import statistics
import sys
import tempfile
from pathlib import Path

from import_speed import measure, write_inputs

RUNS = 5
TARGET_MS = {"trace": 100, "scaled": 1000}
TOOLS = [
    "triage",
    "gpu_busy_verdict",
    "idle_gaps",
    "step_breakdown",
    "top_kernels",
    "top_stalls",
    "kernel_attribution",
    "memory_transfers",
    "communication",
    "timeline",
    "compare_profiles",
]
DETAIL_SQL = (
    "SELECT sum(duration_ns) FROM activities WHERE kind = 'kernel' GROUP BY name ORDER BY 1 DESC"
)


def time_call(binary: str, tool: str, profile: str, folder: Path) -> tuple[float, int]:
    """The median wall time in milliseconds, and the size of the result as compact JSON."""
    sql = ["--sql", DETAIL_SQL, "--timeout-ms", "50000"]
    extra = {"compare_profiles": [profile], "query_sql": sql}.get(tool, [])
    command = [binary, tool, profile, *extra, "--store", "store", "--json"]
    runs = [measure(command, folder) for _ in range(RUNS)]
    size = len(json.dumps(json.loads(runs[0][1]), separators=(",", ":")))
    return 1000 * statistics.median(run.seconds for run, _ in runs), size


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path)
    parser.add_argument("trace", type=Path)
    options = parser.parse_args()
    binary, missed = str(options.binary.resolve()), False
    with tempfile.TemporaryDirectory(prefix="stallscope-bench-") as name:
        folder = Path(name)
        write_inputs(options.trace, folder)
        for profile in TARGET_MS:
            flags = ["--name", profile, "--store", "store"]
            measure([binary, "import", f"{profile}.json", *flags], folder)
        print("| call | ms | ms at ten times the size | reply bytes |\n|---|---|---|---|")
        for tool in [*TOOLS, "query_sql"]:
            calls = {profile: time_call(binary, tool, profile, folder) for profile in TARGET_MS}
            slow = tool in TOOLS and any(calls[key][0] > TARGET_MS[key] for key in calls)
            missed |= slow
            times = " | ".join(f"{ms:.0f}" for ms, _ in calls.values())
            print(f"| `{tool}` | {times} | {calls['trace'][1]} |" + " MISSED" * slow)
    sys.exit(missed)


if __name__ == "__main__":
    main()
