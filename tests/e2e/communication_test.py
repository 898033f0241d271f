"""Stragglers, matching and bandwidth, on jobs with a planted late rank."""

import harness
from planted_job import Job

STEPS, PERIOD, TRANSFER = 6, 10_000, 500


def ranks(lateness, clocks=(0, 0, 0), first_steps=(0, 0, 0), elements=(250_000,) * 3):
    """Each step computes, then all-reduces. lateness(rank, step) is its extra compute."""
    jobs = [Job(rank, 3, clocks[rank]) for rank in range(3)]
    for rank, job in enumerate(jobs):
        for step in range(first_steps[rank], first_steps[rank] + STEPS):
            start = step * PERIOD
            ready = [start + 3000 + lateness(each, step) for each in range(3)]
            job.step(step, start, PERIOD)
            job.gpu("gemm", start + 10, ready[rank] - start - 10)
            job.all_reduce(ready[rank], max(ready) + TRANSFER, elements[rank])
    return jobs


def rank_1_is_late(rank, step):
    return 2000 if rank == 1 else 0


class Communication(harness.StoreTest):
    def analyse(self, jobs, **arguments):
        for job in jobs:
            job.write(self.scratch / f"job/rank{job.rank}.json")
        result = self.tool("communication", self.scratch / "job", **arguments)
        self.caveats = {caveat["code"] for caveat in result["caveats"]}
        return result

    def test_the_straggler_is_the_rank_with_the_shortest_collectives(self):
        result = self.analyse(ranks(rank_1_is_late))
        self.assertEqual(result["straggler"]["rank"], 1)
        self.assertEqual((result["ranks_present"], result["matched_activities"]), (3, 18))
        # The first step is never held against a rank.
        waits = [(r["rank"], r["waited_ns"], r["caused_wait_ns"]) for r in result["ranks"]]
        self.assertEqual(waits, [(1, 0, 10_000_000), (0, 10_000_000, 0), (2, 10_000_000, 0)])
        # 1 MB in 500 us, without the waiting; the bus factor is 2 * (3 - 1) / 3.
        row = result["rows"][0]
        self.assertEqual((row["bytes"], row["gb_per_s"], row["bus_gb_per_s"]), (10**6, 2, 2.667))

    def test_ranks_that_arrive_together_have_none(self):
        result = self.analyse(ranks(lambda rank, step: 20 * rank))
        self.assertIsNone(result["straggler"])
        self.assertRegex(result["straggler_note"], "^None")

    def test_ranks_that_take_turns_have_none(self):
        result = self.analyse(ranks(lambda rank, step: 2000 * (step % 3 == rank)))
        self.assertRegex(result["straggler_note"], "^No single rank")

    def test_a_trace_that_starts_later_still_pairs_the_right_collectives(self):
        result = self.analyse(ranks(rank_1_is_late, first_steps=(0, 0, 2)))
        self.assertEqual((result["straggler"]["rank"], result["matched_activities"]), (1, 12))

    def test_clocks_that_disagree_are_aligned(self):
        result = self.analyse(ranks(rank_1_is_late, clocks=(0, -4000, 23_456)))
        self.assertEqual(result["straggler"]["rank"], 1)
        self.assertEqual(result["ranks"][0]["caused_wait_ns"], 10_000_000)
        self.assertIn("clocks_aligned", self.caveats)

    def test_traces_of_different_steps_do_not_match(self):
        result = self.analyse(ranks(rank_1_is_late, first_steps=(0, 10, 20)))
        self.assertEqual((result["straggler"], result["matched_activities"]), (None, 0))

    def test_collectives_of_different_sizes_do_not_match(self):
        result = self.analyse(ranks(rank_1_is_late, elements=(100, 200, 300)))
        self.assertEqual((result["straggler"], result["matched_activities"]), (None, 0))

    def test_groups_are_matched_apart(self):
        jobs = [Job(rank, 4) for rank in range(4)]
        for start in range(0, STEPS * PERIOD, PERIOD):
            for job in jobs:
                ready = start + (5000 if job.rank == 3 else 3000)
                job.gpu("gemm", start + 10, ready - start - 10)
                end = start + (3500 if job.rank < 2 else 5500)
                job.all_reduce(ready, end, group=str(job.rank // 2), size=2)
        result = self.analyse(jobs)
        self.assertEqual(result["straggler"]["rank"], 3)
        self.assertEqual({r["rank"] for r in result["ranks"] if r["waited_ns"]}, {2})

    def test_a_profilers_pause_is_not_held_against_its_rank(self):
        jobs = [Job(rank, 2) for rank in range(2)]
        for start in range(0, STEPS * PERIOD, PERIOD):
            for job in jobs:
                job.gpu("gemm", start + 10, 2990)
                job.all_reduce(start + 3000 + 4002 * job.rank, start + 7500)
            jobs[1].host("Activity Buffer Request", start + 3000, 4000, "overhead")
        self.assertIsNone(self.analyse(jobs)["straggler"])
        self.assertIn("profiler_wait_excluded", self.caveats)

    def test_one_rank_gives_overlap_and_says_what_is_missing(self):
        job = Job(0, 8)
        job.gpu("gemm", 10, 1000)
        job.all_reduce(760, 1760)
        result = self.analyse([job])
        self.assertEqual(result["overlap_pct_of_communication"], 25)
        self.assertEqual(result["exposed_communication_ns"], 750_000)
        self.assertEqual((result["ranks_present"], result["world_size"]), (1, 8))
        self.assertLessEqual({"ranks_missing", "bandwidth_includes_waiting"}, self.caveats)

    @harness.needs_shared
    def test_sampled_traces_name_nobody(self):
        result = self.tool("communication", harness.SHARED / "traces/public/hta/sampled_rank-*")
        self.assertEqual((result["ranks_present"], result["world_size"]), (2, 128))
        self.assertIsNone(result["straggler"])


if __name__ == "__main__":
    harness.main()
