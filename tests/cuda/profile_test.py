"""What a recording says, against what the fake GPU really did."""

import json
import subprocess
import unittest

from fake_cuda import DENSE, FAKES, JOB, FakeCudaTest
from harness import BUILD, SOURCE, main

EXACT = ("activities", "busy_ns", "active_span_ns")


class FullRecording(FakeCudaTest):
    def assert_exact(self, truth):
        found = [{key: device[key] for key in EXACT} for device in self.verdict()["devices"]]
        self.assertEqual(found, [device for device in truth if device["activities"]])

    def test_slices_of_a_deep_queue_add_up_to_the_nanosecond(self):
        self.assert_exact(self.record(["--full"], "queue", 2, 300))
        self.assertGreater(self.verdict()["recording"]["windows"], 1)
        self.assertEqual(self.tool("kernel_attribution", "job")["attributed_pct"], 100)

    def test_gaps_longer_than_a_slice_are_idle(self):
        self.assert_exact(self.record(["--full"], "steps", 2, 1100))

    def test_threads_on_two_devices(self):
        self.assert_exact(self.record(["--full"], "threads", 1, 2))

    def test_it_needs_no_gate(self):
        self.assert_exact(self.record(["--full"], "-u", "LD_PRELOAD", JOB, "steps", 0.2, job="env"))

    def test_stall_totals_stay_exact_when_rows_are_thinned(self):
        truth = self.record(["--full", "--stall-rows", "0.1"], "steps", 1)
        launches = truth[0]["activities"]
        stalls = self.tool("top_stalls", "job")
        self.assertEqual(stalls["total_samples"], launches * 4 * 8)
        self.assertEqual(
            [(row["reason"], row["samples"], row.get("not_issued", 0)) for row in stalls["rows"]],
            [("long_scoreboard", launches * 24, launches * 12), ("selected", launches * 8, 0)],
        )

    def test_the_sampling_factor_is_the_one_read_back(self):
        self.record(["--full", "--sampling-factor", "25"], "steps", 0.1)
        self.assertEqual(self.tool("top_stalls", "job")["sampling_factor"], 20)

    def test_saved_events_import_as_the_same_profile(self):
        events = self.scratch / "job.stallrec"
        self.record(["--full", "--save-events", events], "queue", 1, 20)
        self.run_cli("import", events, "--name", "copy")
        for tool, field in ("gpu_busy_verdict", "devices"), ("kernel_attribution", "rows"):
            self.assertEqual(self.tool(tool, "copy")[field], self.tool(tool, "job")[field])
        events.write_bytes(events.read_bytes()[:-1001])
        self.assertIn("cut", json.dumps(self.tool("gpu_busy_verdict", events)["caveats"]))


class Windows(FakeCudaTest):
    def paths(self):
        rows = self.tool("kernel_attribution", "job")["rows"]
        return {r["kernel"].split("(")[0]: [f.split(" (")[0] for f in r["path"]] for r in rows}

    def test_kernels_have_their_callers_and_ranges_opened_before_the_window(self):
        self.record(DENSE, "steps", 1, 1)
        common = ["époque", "step", "main", "run_steps", "step"]
        self.assertEqual(
            self.paths(),
            {
                "pointer_chase": [*common, "forward_pass", "launch", "cuLaunchKernel"],
                "second": [*common, "backward_pass", "launch", "cuLaunchKernel"],
            },
        )

    def test_a_window_on_an_idle_gpu_is_observed_idle_time(self):
        self.record([*DENSE, "--stall-share", "0"], "steps", 1, 500)
        device = self.verdict()["devices"][0]
        self.assertGreater(device["observed_ns"], 50e6)
        self.assertLessEqual(device["busy_ns"], 2e6)

    def test_windows_grow_to_two_steps(self):
        self.record(["--overhead", "100", "--stall-share", "0"], "queue", 4, 150)
        rows = self.tool("top_kernels", "job")["rows"]
        self.assertAlmostEqual(rows[0]["share_pct"], 75, delta=2)
        events = self.events()
        longest_ns = max(end[2] - start[2] for start, end in zip(events[::2], events[1::2]))
        self.assertGreater(longest_ns, 3 * 150e6)

    def test_graph_kernels_belong_to_their_replay(self):
        self.record(DENSE, "graphs", 1.5)
        self.assertGreater(self.attachments(), 3)
        self.assertEqual(self.tool("kernel_attribution", "job")["attributed_pct"], 100)
        self.assertEqual(self.paths()["second"][-2:], ["replay", "cuGraphLaunch"])

    def test_stale_graph_ids_leave_kernels_unattributed(self):
        self.record(DENSE, "graphs", 1.5, FAKE_STALE_GRAPH_IDS="1")
        self.assertLess(self.tool("kernel_attribution", "job")["attributed_pct"], 60)
        self.assert_caveat("correlation ids")

    def test_ranks_share_windows_and_devices_are_told_apart(self):
        script = f"for r in 0 1; do RANK=$r LOCAL_RANK=$r {JOB} steps 1.5 1 & done; wait"
        self.record(DENSE, "-c", script, job="sh")
        verdict = self.verdict()
        self.assertEqual([(d["device"], d["rank"]) for d in verdict["devices"]], [(0, 0), (1, 1)])
        self.assertLess(verdict["recording"]["windows"], 0.75 * self.attachments())

    def test_lost_records_are_not_idle_time(self):
        self.record(DENSE, "queue", 0.7, 10, FAKE_LOST_RECORDS="1")
        self.assert_caveat("lost")
        self.assertEqual(self.verdict()["verdict"], "insufficient_data")

    def test_the_growth_limit_stops_the_windows(self):
        self.record([*DENSE, "--max-growth", "3"], "steps", 1.5)
        self.assertEqual(self.attachments(), 4)
        self.assert_caveat("--max-growth")

    @unittest.skipUnless((FAKES / "size.fatbin").exists(), "nvcc is absent")
    def test_samples_get_lines_from_the_code_that_was_loaded(self):
        source = (SOURCE / "tests/workloads/planted.cu").read_text().splitlines()
        first = 1 + next(i for i, text in enumerate(source) if "void pointer_chase" in text)
        for image in "size.fatbin", "planted.cubin":
            with self.subTest(image):
                self.env["STALLSCOPE_STORE"] = str(self.scratch / image)
                self.record(DENSE, "steps", 2, FAKE_IMAGE=str(FAKES / image))
                rows = self.tool("top_stalls", "job", group_by="line", kernel="pointer")["rows"]
                self.assertEqual({row["file"].split("/")[-1] for row in rows}, {"planted.cu"})
                self.assertEqual(min(row["line"] for row in rows), first)


class Libraries(unittest.TestCase):
    def test_they_need_libc_alone_and_export_only_entry_points(self):
        allowed = {
            "cuda": r"InitializeInjection(Nvtx2)?$",
            "gate": r"(cu[A-Z]|cupti|dlsym$|stallscope_gate$)",
        }
        for name, pattern in allowed.items():
            library = BUILD / f"libstallscope-{name}.so"
            needed = subprocess.check_output(["readelf", "-d", library], text=True).splitlines()
            needed = {line.split("[")[1][:-1] for line in needed if "NEEDED" in line}
            self.assertEqual(needed - {"ld-linux-x86-64.so.2"}, {"libc.so.6"})
            symbols = subprocess.check_output(["nm", "-Dj", "--defined-only", library], text=True)
            for symbol in symbols.split():
                self.assertRegex(symbol, "^" + pattern)


if __name__ == "__main__":
    main()
