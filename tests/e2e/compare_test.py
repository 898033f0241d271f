"""compare_profiles, on runs with a planted change."""

import json
import math
import statistics

import harness
from planted_job import Job


def run(gemms, pause=0, first=None):
    """A step for each gemm duration: the gemm, a 100 us softmax, and perhaps a pause before."""
    job, now = Job(), 0
    job.gpu("set_up", 2, 8)
    for number, gemm in enumerate(([first] if first else []) + gemms):
        job.step(number, now + 5, pause + gemm + 100)
        if pause:
            job.host("enumerate(DataLoader)#__next__", now + 6, pause + 2, "user_annotation")
        job.gpu("gemm", now + 10 + pause, gemm)
        job.gpu("softmax", now + 10 + pause + gemm, 100, launch=now + 20 + pause)
        now += pause + gemm + 100
    return job


def calls(**durations):
    """Kernels with no steps, and no launches from which to find any."""
    job, now = Job(), 0
    for name, each in durations.items():
        for duration in each:
            job.gpu(name, now + 10, duration)
            now += duration + 10
    job.events = [event for event in job.events if event["cat"] == "kernel"]
    return job


class Compare(harness.StoreTest):
    def compare(self, before, after, *options):
        paths = before.write(self.scratch / "a.json"), after.write(self.scratch / "b.json")
        done = self.run_cli("compare-profiles", *paths, *options, "--json", check=False)
        self.status = done.returncode
        return json.loads(done.stdout)

    def test_a_slower_kernel_explains_the_change_whatever_the_lengths(self):
        result = self.compare(run([900] * 4), run([1100] * 9))
        self.assertEqual((result["verdict"], result["basis"]), ("slower", "per_step"))
        self.assertEqual((result["baseline_ns"], result["change_pct"]), (1_000_000, 20))
        self.assertEqual(result["parts"][0]["part"], "compute")
        changes = [(row["kernel"], row["change_ns"]) for row in result["kernels"]]
        self.assertEqual(changes, [("gemm", 200_000), ("softmax", 0)])

    def test_idle_time_is_explained_by_its_cause(self):
        result = self.compare(run([900] * 5, pause=500), run([900] * 5))
        self.assertEqual((result["verdict"], result["change_ns"]), ("faster", -500_000))
        self.assertEqual(result["parts"][0]["part"], "idle:data_loading")
        self.assertEqual(sum(part["change_ns"] for part in result["parts"]), -500_000)

    def test_noise_is_welchs_interval(self):
        before = [900, 1000, 1100, 850, 1050, 950]
        result = self.compare(run(before), run([time + 60 for time in before]), "--fail-over", 1)
        # Equal variances and sizes: 10 degrees of freedom, for which t is 2.228.
        margin = 2.228 * statistics.stdev(before) * math.sqrt(2 / 6)
        mean = statistics.mean(before) + 100
        self.assertAlmostEqual(result["noise_pct"], 100 * margin / mean, delta=0.02)
        self.assertEqual((result["verdict"], self.status), ("no_significant_change", 0))
        self.assertIn("within the noise", result["gate"]["reason"])

    def test_a_slow_first_step_is_set_aside(self):
        result = self.compare(run([900] * 6), run([900] * 6, first=50_000))
        self.assertEqual((result["change_ns"], result["current"]["steps_set_aside"]), (0, 1))

    def test_the_gate(self):
        for limit, status in [(19.9, 3), (20, 0)]:
            result = self.compare(run([900] * 4), run([1100] * 4), "--fail-over", limit)
            self.assertEqual((self.status, result["gate"]["passed"]), (status, not status))
        self.compare(run([1100] * 4), run([900] * 4), "--fail-over", 0)
        self.assertEqual(self.status, 0)

    def test_two_ranges_of_one_profile(self):
        path = run([900] * 5 + [1400] * 5).write(self.scratch / "drift.json")
        result = self.tool("compare_profiles", path, baseline_end_ms=5.02, start_ms=5)
        self.assertEqual((result["baseline"]["steps"], result["change_pct"]), (5, 50))
        self.assertIn("two ranges", self.run_cli("compare-profiles", path, check=False).stderr)

    def test_without_steps_calls_are_compared_and_not_totals(self):
        result = self.compare(calls(a=[100] * 2, b=[50] * 4), calls(a=[150] * 30, b=[50] * 7))
        self.assertEqual((result["basis"], result["change_pct"]), ("per_call", 25))
        result = self.compare(calls(a=[100] * 2), calls(a=[100] * 30))
        self.assertEqual(result["verdict"], "no_significant_change")

    def test_a_gate_that_cannot_compare_fails(self):
        host_only = Job()
        host_only.host("aten::add", 0, 10)
        for other in calls(b=[100] * 3), host_only:
            result = self.compare(other, calls(a=[100] * 3), "--fail-over", 5)
            self.assertEqual((result["verdict"], self.status), ("insufficient_data", 3))
            self.assertIn("missing", result)


if __name__ == "__main__":
    harness.main()
