"""The analysis tools on real traces whose right answers are known."""

import json
import shlex

from harness import SHARED, SOURCE, StoreTest, main, needs_shared

TRACES = SHARED / "traces"
TOOLS = ["triage", "gpu_busy_verdict", "idle_gaps", "step_breakdown", "top_kernels", "top_stalls"]


class AnalysisTest(StoreTest):
    def load(self, path):
        name = path.name.split(".")[0]
        self.run_cli("import", path, "--name", name)
        return name

    def captured(self, name):
        return self.load(TRACES / "captured" / f"{name}.json.gz")

    def expect(self, profile, verdict, cause):
        result = self.tool("triage", profile)
        self.assertEqual(result["verdict"], verdict)
        if cause:
            self.assertEqual(result["findings"][0]["cause"], cause)
        return result

    def test_data_loading(self):
        profile = self.load(SOURCE / "samples/resnet_dataloader.json.gz")
        result = self.expect(profile, "host_bound", "data_loading")
        self.assertIn("num_workers", result["findings"][0]["fix"])
        gaps = self.tool("idle_gaps", profile)
        self.assertAlmostEqual(gaps["idle_ns"], 275e6, delta=1e6)
        self.assertAlmostEqual(gaps["causes"][0]["idle_ns"], 247e6, delta=1e6)
        self.assertEqual(sum(cause["idle_ns"] for cause in gaps["causes"]), gaps["idle_ns"])
        self.assertIn("DataLoader", gaps["gaps"][0]["host"][-1])

    def test_every_next_call_runs(self):
        for sample in ["resnet_dataloader.json.gz", "pageable_copy.json.gz", "ncu_raw.csv"]:
            findings = self.tool("triage", self.load(SOURCE / "samples" / sample))["findings"]
            self.assertTrue(findings)
            for finding in findings:
                tool, *pairs = shlex.split(finding["next"])
                arguments = dict(pair.split("=", 1) for pair in pairs)
                self.assertNotIn("missing", self.tool(tool, arguments.pop("profile"), **arguments))

    def test_planted_stalls(self):
        rows = self.tool("top_stalls", SOURCE / "samples/ncu_raw.csv", group_by="kernel")["rows"]
        self.assertEqual(
            {row["kernel"].split("(")[0]: row["reason"] for row in rows},
            {
                "chase": "long_scoreboard",
                "conflict": "mio_throttle",
                "imbalance": "barrier",
                "fp64": "math_pipe_throttle",
            },
        )

    @needs_shared
    def test_captured_causes(self):
        self.expect(self.captured("mlp_eager"), "host_bound", "launch_overhead")
        self.expect(self.captured("item_sync"), "host_bound", "host_sync")
        self.expect(self.captured("pageable_copy"), "transfer_bound", "pageable_copy")
        # The sleep follows a sync, which must not get the blame.
        result = self.expect(self.captured("three_streams"), "host_bound", "host_compute")
        self.assertNotIn("host_sync", [finding["cause"] for finding in result["findings"]])

    @needs_shared
    def test_one_graph_launch_owns_its_kernels(self):
        profile = self.captured("mlp_graph")
        self.expect(profile, "gpu_bound", None)
        rows = self.tool("kernel_attribution", profile)["rows"]
        self.assertEqual({row["path"][-1] for row in rows}, {"cudaGraphLaunch"})
        self.assertEqual(sum(row["launches"] for row in rows) % 64, 0)

    @needs_shared
    def test_equal_gpu_steps_with_unequal_host_steps(self):
        profile = self.captured("gpt2_train_bf16")
        self.expect(profile, "gpu_bound", None)
        steps = self.tool("step_breakdown", profile)
        self.assertEqual((steps["steps_counted"], steps["outlier_count"]), (3, 0))
        compute = [step["compute_ns"] for step in steps["steps"]]
        self.assertLess(max(compute) / min(compute), 1.01)
        self.assertGreater(steps["steps"][2]["host_ns"] / steps["steps"][0]["host_ns"], 4)

    @needs_shared
    def test_one_host_pause_under_stack_recording(self):
        profile = self.captured("gpt2_train_stacks")
        result = self.expect(profile, "mixed", None)
        self.assertTrue(any("stack" in caveat["code"] for caveat in result["caveats"]))
        gap = self.tool("idle_gaps", profile)["gaps"][0]
        self.assertAlmostEqual(gap["duration_ns"], 15e6, delta=0.5e6)
        self.assertRegex(gap["source"], r"\.py\(\d+\)")

    @needs_shared
    def test_a_stream_wait_and_its_victim(self):
        profile = self.load(TRACES / "public/tracelens/sglang_decode.json.gz")
        self.expect(profile, "dependency_bound", "dependency_wait")
        gap = self.tool("idle_gaps", profile)["gaps"][0]
        self.assertAlmostEqual(gap["duration_ns"], 463e6, delta=1e6)
        self.assertEqual(gap["cause"], "dependency_wait")
        self.assertEqual(gap["stream_wait"]["call"], "hipStreamWaitEvent")
        self.assertEqual(gap["victim"]["call"], "hipMemcpyWithStream")
        self.assertEqual(self.tool("step_breakdown", profile)["batch_sizes"][0]["batch_size"], 32)
        for tool in TOOLS + ["kernel_attribution"]:
            self.assertLess(len(json.dumps(self.tool(tool, profile))), 8000)

    @needs_shared
    def test_no_gpu_data(self):
        profile = self.load(TRACES / "public/hta/cpu_only.json.gz")
        result = self.expect(profile, "no_gpu_activity", None)
        self.assertEqual(result["findings"], [])
        self.assertIn("no GPU data", result["missing"])
        for tool in TOOLS:
            self.assertIn("stallscope record", self.tool(tool, profile)["missing"])


if __name__ == "__main__":
    main()
