"""Other people's real files, against the reference figures or counts made here by other means."""

import collections
import csv
import gzip
import json
import sqlite3
import subprocess

import harness
from format_case import FormatTest

TRACES = harness.SHARED / "traces"
PUBLIC = TRACES / "public"


def union(intervals):
    total, reached = 0, 0
    for start, end in sorted(intervals):
        total += max(0, end - max(start, reached))
        reached = max(reached, end)
    return total


@harness.needs_shared
class ReferenceTest(FormatTest):
    def devices(self):
        return self.tool("gpu_busy_verdict", self.profile)["devices"]

    def assert_intervals(self, by_device):
        self.assertEqual(
            {d["device"]: (d["activities"], d["busy_ns"]) for d in self.devices()},
            {device: (len(times), union(times)) for device, times in by_device.items()})

    def open_database(self, path):
        connection = sqlite3.connect(self.write(gzip.decompress(path.read_bytes()), "plain"))
        self.addCleanup(connection.close)
        return connection

    def test_expected_figures(self):
        for name, expected in json.loads((TRACES / "expected.json").read_text()).items():
            if ".json" in name:
                continue
            with self.subTest(name):
                self.load(TRACES / name)
                self.assertEqual(
                    [{key: device[key] for key in expected["devices"][0]}
                     for device in self.devices()], expected["devices"])
                totals = expected.get("top_kernel_total_ns", [])
                rows = self.tool("top_kernels", self.profile)["rows"]
                self.assertEqual([row["total_ns"] for row in rows[:len(totals)]], totals)

    def test_nsys_launches_stay_in_their_process(self):
        path = PUBLIC / "nsys-ai/mfu_2gpu_before.sqlite.gz"
        self.load(path)
        self.assert_rows(
            "SELECT count(*), sum(a.start_ns - s.start_ns) FROM activities a JOIN spans s "
            "ON s.id = launch_id WHERE a.blocks",
            *self.open_database(path).execute(
                "SELECT count(*), sum(k.start - r.start) FROM CUPTI_ACTIVITY_KIND_KERNEL k JOIN "
                "CUPTI_ACTIVITY_KIND_RUNTIME r ON r.correlationId = k.correlationId "
                "AND r.globalTid >> 24 = k.globalPid >> 24"))

    def test_rpd(self):
        path = PUBLIC / "rpd/mytrace.rpd.gz"
        source = self.open_database(path)
        self.load(path, "rpd")
        self.assert_intervals({2: source.execute("SELECT start, end FROM op").fetchall()})
        self.assert_rows(
            "SELECT count(launch_id), sum(bytes), (SELECT count(*) FROM spans) FROM activities",
            *source.execute("SELECT count(*), (SELECT sum(size) FROM copyop), "
                            "(SELECT count(*) FROM api) FROM rocpd_api_ops"))

    def test_rocprof_json(self):
        path = PUBLIC / "tracelens/rocprofv3_results.json.gz"
        process, = json.loads(gzip.decompress(path.read_bytes()))["rocprofiler-sdk-tool"]
        numbers = {agent["id"]["handle"]: agent["gpu_index"] for agent in process["agents"]}
        by_device = collections.defaultdict(list)
        for record in process["buffer_records"]["kernel_dispatch"]:
            by_device[numbers[record["dispatch_info"]["agent_id"]["handle"]]].append(
                (record["start_timestamp"], record["end_timestamp"]))
        self.load(path, "rocprofv3-json")
        self.assert_intervals(by_device)

    def test_rocprof_csv(self):
        path = PUBLIC / "rocprofiler-sdk/kernel_trace.csv"
        self.load(path, "rocprofv3-csv")
        self.assert_intervals({1: [(int(row["Start_Timestamp"]), int(row["End_Timestamp"]))
                                   for row in csv.DictReader(path.read_text().splitlines())]})

    def test_xplane(self):
        path = PUBLIC / "tracelens/jax_mi300.xplane.pb"
        text = subprocess.run(
            ["protoc", "--decode=Space", f"--proto_path={harness.SOURCE}/tests/formats",
             "xplane.proto"], input=path.read_bytes(), capture_output=True, check=True).stdout
        by_device = {}
        for plane in text.decode().split("planes {"):
            if "/device:GPU:" in plane:
                by_device[int(plane.split("/device:GPU:")[1][0])] = times = []
                for event in plane.split("events {")[1:]:
                    start, length = (int(event.split(key)[1].split()[0]) // 1000
                                     for key in ("offset_ps:", "duration_ps:"))
                    times.append((start, start + length))
        self.load(path, "xplane")
        self.assert_intervals(by_device)
        self.assert_rows("SELECT count(*) FROM activities WHERE launch_id IS NULL", (0,))

    def test_perfetto_fixtures(self):
        """The slices are those of the upstream fixtures' text."""
        for name, expected in {
            "gpu_compute_kernel": [("vectorAdd(float*, float*, float*, int)", 50, None),
                                   ("matMul(float*, float*, float*, int, int)", 100, None),
                                   ("vectorAdd(float*, float*, float*, int)", 50, None)],
            "gpu_counter_specs": [],
            "gpu_render_stages_flow": [("softmax", 50, "HostSubmit"), ("matmul", 40, None)],
            "gpu_render_stages_interned_spec": [("binning", 10, None), ("render", 10, None),
                                                ("render", 10, None)],
        }.items():
            self.load(PUBLIC / f"perfetto-synthetic/{name}.pftrace", "perfetto")
            self.assert_work("name, duration_ns, launch", *expected)

    def test_ncu_details(self):
        for path in (TRACES / "captured/ncu_details.csv",
                     PUBLIC / "nsightful/ncu_copy_blocked.csv"):
            rows = [row for row in csv.DictReader(path.read_text().splitlines())
                    if row["Metric Name"]]
            self.load(path, "ncu")
            (count, cycles), = self.rows(
                "SELECT count(*), sum(value * (unit = 'cycle')) FROM kernel_metrics "
                "WHERE section IS NOT NULL AND name NOT LIKE 'Rule %'")
            self.assertEqual(count, len(rows))
            self.assertAlmostEqual(cycles, sum(float(row["Metric Value"].replace(",", ""))
                                               for row in rows if row["Metric Unit"] == "cycle"), 1)

    def test_ncu_finds_the_planted_stalls_on_both_pages(self):
        for page in ("details", "raw"):
            self.load(TRACES / f"captured/ncu_{page}.csv", "ncu")
            rows = self.tool("top_stalls", self.profile, "--group-by", "kernel")["rows"]
            self.assertEqual({row["kernel"]: row["reason"] for row in rows},
                             {"chase": "long_scoreboard", "conflict": "mio_throttle",
                              "imbalance": "barrier", "fp64": "math_pipe_throttle"})


if __name__ == "__main__":
    harness.main()
