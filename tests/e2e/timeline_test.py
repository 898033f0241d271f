"""timeline and memory_transfers, against planted values and a direct count."""

import random

import harness
from planted_job import Job


class Timeline(harness.StoreTest):
    def test_gaps_delays_and_depths_equal_a_direct_count(self):
        """Bursts of launches on two streams, viewed through a range that cuts their queues."""
        dice, job, kernels = random.Random(1), Job(), []
        now, free = 0, {7: 0, 8: 0}
        job.host("origin", 0, 1)
        for _ in range(3000):
            now += dice.choice([3] * 30 + [900])
            stream = dice.choice([7, 8])
            start = max(now + 2 + dice.randrange(1, 5), free[stream])
            start += any(start == other[1] for other in kernels[-200:])
            free[stream] = start + dice.randrange(1, 60)
            kernels.append((now + 2, start, free[stream], stream))
            job.gpu("k", start, free[stream] - start, launch=now, stream=stream)
        expected = [
            {
                "start_ns": start * 1000,
                "gap_before_ns": max(0, start - max(k[2] for k in kernels if k[1] < start)) * 1000,
                "launch_delay_ns": (start - returned) * 1000,
                "queue_depth": sum(k[3] == stream and k[1] < start and k[2] > returned
                                   for k in kernels),
            }
            for returned, start, end, stream in sorted(kernels, key=lambda k: k[1])
            if end > 50_000 and start < 56_000
        ]
        path, listed, cursor = job.write(self.scratch / "bursts.json"), [], "0"
        while cursor:
            page = self.tool("timeline", path, start_ms=50, end_ms=56, limit=100, cursor=cursor)
            listed += [{key: row[key] for key in expected[0]} for row in page["events"]]
            cursor = page.get("next_cursor")
        self.assertGreater(max(row["queue_depth"] for row in expected), 10)
        self.assertEqual(listed, expected)

    def test_a_step_shows_what_it_launched_and_not_what_ran_meanwhile(self):
        job = Job()
        for number, name in enumerate(["first", "second"]):
            job.step(number, 100 * number, 100)
            job.host("aten::mm", 100 * number + 5, 20)
            job.gpu(name, 20 + 1000 * number, 1000, launch=100 * number + 10)
        path = job.write(self.scratch / "steps.json")
        events = self.tool("timeline", path, step=1, show="both", min_duration_us=10)["events"]
        self.assertEqual([e["name"] for e in events], ["ProfilerStep#1", "aten::mm", "second"])
        self.assertEqual((events[1]["depth"], events[2]["launched_by"]), (1, "aten::mm"))

    def test_a_range_inside_a_gap_is_idle_and_one_past_the_end_is_missing(self):
        job = Job()
        job.gpu("k", 2, 10)
        job.gpu("k", 9000, 10)
        path = job.write(self.scratch / "gap.json")
        inside = self.tool("timeline", path, start_ms=2, end_ms=3)
        self.assertEqual((inside["observed_ns"], inside["busy_ns"]), (1_000_000, 0))
        self.assertIn("missing", self.tool("timeline", path, start_ms=20))


class Transfers(harness.StoreTest):
    def test_copies_by_kind_with_their_hidden_part_taken_out(self):
        job = Job()
        job.gpu("gemm", 10, 1000)
        job.copy("HtoD (Pinned -> Device)", 610, 500, 10**7, stream=8)
        job.copy("HtoD (Pageable -> Device)", 2000, 2000, 10**7)
        for i in range(50):
            job.copy("DtoH (Device -> Pinned)", 5000 + 10 * i, 4, 4)
        job.host("cudaMalloc", 1500, 300, "cuda_runtime")
        for time, change, total in [(1, 800, 800), (2, 200, 1000), (3, -800, 200), (4, 100, 300)]:
            memory = {"Device Type": 1, "Device Id": 0, "Bytes": change, "Total Allocated": total}
            job.events.append(
                {"ph": "i", "name": "[memory]", "pid": 100, "tid": 100, "ts": job.clock + time}
                | {"cat": "cpu_instant_event", "args": memory | {"Total Reserved": 4096}}
            )
        result = self.tool("memory_transfers", job.write(self.scratch / "copies.json"))
        fields = "direction", "memory", "count", "small_copies", "gb_per_s", "exposed_ns"
        self.assertEqual(
            [tuple(row[field] for field in fields) for row in result["rows"]],
            [
                ("host_to_device", "pageable", 1, 0, 5, 2_000_000),
                ("host_to_device", "pinned", 1, 0, 20, 100_000),
                ("device_to_host", "pinned", 50, 50, 0.001, 200_000),
            ],
        )
        self.assertEqual((result["copy_ns"], result["exposed_copy_ns"]), (2_700_000, 2_300_000))
        self.assertIn("pin_memory", result["rows"][0]["advice"])
        self.assertNotIn("advice", result["rows"][1])
        self.assertIn(".item()", result["rows"][2]["advice"])
        self.assertEqual([c["total_ns"] for c in result["allocator_calls"]], [300_000])
        memory = result["device_memory"][0]
        self.assertEqual((memory["churn_bytes"], memory["peak_allocated_bytes"]), (1100, 1000))


if __name__ == "__main__":
    harness.main()
